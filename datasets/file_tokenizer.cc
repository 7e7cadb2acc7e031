#include "datasets/file_tokenizer.h"

#include <sched.h>

#include <set>

#include "common/error.h"
#include "datasets/lanes.h"
#include "datasets/plain_text.h"
#include "datasets/record_format.h"

namespace graft {
namespace {

// One more than the cores, so that none idles while a result is taken. One reader cannot feed more than
// eight.
size_t LaneCount() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  sched_getaffinity(0, sizeof cores, &cores);
  return std::min(CPU_COUNT(&cores) + 1, 8);
}

size_t BytesIn(const Record& record) {
  size_t bytes = sizeof record;
  for (const auto* values : {&record.values, &record.optional_values}) {
    for (const std::optional<std::string>& value : *values)
      bytes += sizeof value + (value ? value->size() : 0);
  }
  for (const std::string& name : record.unused_fields) bytes += sizeof(std::string) + name.size();
  return bytes;
}

struct TokenizedRecords {
  v1::Examples examples;
  std::vector<Origin> origins;
  int dropped_count = 0;
  std::map<std::string, int64_t> unused_fields;
};

void CountUnusedField(const std::string& name, int64_t record_count, std::map<std::string, int64_t>& counts) {
  constexpr size_t kNameLimit = 1000;
  if (counts.size() < kNameLimit || counts.contains(name)) counts[name] += record_count;
}

std::string FormatLocation(const std::string& file_name, const Record& record) {
  return fmt::format("{}:{}", file_name, record.line);
}

TokenizedRecords Tokenize(std::span<const Record> records, const std::string& name, uint32_t number,
                          const std::string& degenerate_policy, RecordFormat& format) {
  TokenizedRecords result;
  for (const Record& record : records) {
    try {
      for (const std::string& field : std::set(std::from_range, format.Append(record, result.examples)))
        CountUnusedField(field, 1, result.unused_fields);
    } catch (const DegenerateRecordError& error) {
      if (degenerate_policy != "drop") {
        throw InputError(
            "{}: {}. Correct the record, or set data.degenerate to drop to leave out such records.",
            FormatLocation(name, record), error.what());
      }
      ++result.dropped_count;
    } catch (const InputError& error) {
      throw InputError("{}: {}", FormatLocation(name, record), error.what());
    }
    for (uint32_t part = 0; std::ssize(result.origins) < CountOf(result.examples); ++part)
      result.origins.push_back({number, static_cast<uint32_t>(record.line), part});
  }
  return result;
}

}  // namespace

bool IsPlainText(const std::string& name, const v1::DataSpec& spec) {
  const std::string format = FileFormat(name);
  return (format == ".txt" || format == ".md") && !HasTemplates(spec) && spec.task() != "dpo";
}

FileTokenizer::FileTokenizer(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), lane_tokenizers_(LaneCount(), tokenizer) {}

void FileTokenizer::AppendRecords(const DataFile& file, uint32_t number, SectionState& section,
                                  const Retriever* retriever, ExampleSpool& spool) {
  constexpr size_t kBatchBytes = 512 << 10;
  const RecordFormat reading(section.spec, section.is_inferred, tokenizer_, retriever);
  const std::string degenerate_policy = section.spec.degenerate();
  std::vector<RecordFormat> formats;
  formats.reserve(lane_tokenizers_.size());
  for (Tokenizer& tokenizer : lane_tokenizers_)
    formats.emplace_back(section.spec, section.is_inferred, tokenizer, retriever);

  Lanes<TokenizedRecords> lanes(formats.size(), [&](const TokenizedRecords& done) {
    for (int i = 0; i < CountOf(done.examples); ++i)
      spool.Append(ExampleAt(done.examples, i), done.origins[i]);
    section.dropped_count += done.dropped_count;
    for (const auto& [name, count] : done.unused_fields) CountUnusedField(name, count, section.unused_fields);
  });
  std::vector<Record> batch;
  size_t batch_bytes = 0;
  const auto start_batch = [&] {
    batch_bytes = 0;
    lanes.Start([&, records = std::exchange(batch, {})](size_t lane) {
      return Tokenize(records, file.name, number, degenerate_policy, formats[lane]);
    });
  };
  lanes.Run([&] {
    ReadRecords(file, reading.BuildQuery(), [&](const Record& record) {
      if (!std::exchange(section.is_settled, true)) {
        section.spec = At(FormatLocation(file.name, record), [&] { return reading.InferSpec(record); });
        if (section.spec.chat()) std::ranges::for_each(formats, &RecordFormat::EnableChat);
      }
      batch.push_back(record);
      batch_bytes += BytesIn(record);
      if (batch_bytes >= kBatchBytes) start_batch();
    });
    start_batch();
  });
}

void FileTokenizer::AppendBlocks(const DataFile& file, uint32_t number, int length, ExampleSpool& spool) {
  v1::Examples block;
  BlockCutter cutter(tokenizer_, length, [&](std::span<const int32_t> ids) {
    block.Clear();
    Append(ids, 0, block);
    spool.Append(ExampleAt(block, 0), {.file = number});
  });
  Lanes<std::vector<int32_t>> lanes(lane_tokenizers_.size(), [&](const auto& ids) { cutter.Add(ids); });
  bool first = true;
  lanes.Run([&] {
    ReadStretches(file, tokenizer_, [&](std::string stretch) {
      lanes.Start([&, text = std::move(stretch), starts = std::exchange(first, false)](size_t lane) {
        return At(file.name, [&] {
          if (starts) return lane_tokenizers_[lane].Encode(text);
          std::vector<int32_t> ids;
          lane_tokenizers_[lane].Continue(text, ids);
          return ids;
        });
      });
    });
  });
  cutter.EndBlock();
}

}  // namespace graft
