#include "datasets/prepare.h"

#include <cmath>

#include "common/error.h"
#include "common/random.h"
#include "common/sha256.h"
#include "common/text.h"
#include "datasets/data_spec.h"
#include "datasets/file_tokenizer.h"
#include "datasets/jinja/jinja.h"
#include "datasets/labels.h"
#include "datasets/record_layouts.h"

namespace graft {
namespace {

using FileNames = google::protobuf::RepeatedPtrField<std::string>;
using Choice = std::vector<bool>;  // For each example.

// All the examples of some files, before any is chosen or cut.
struct TokenizedFiles {
  const FileNames& names;
  std::shared_ptr<ExampleSpool> spool;

  std::string name() const { return names[0] + (names.size() > 1 ? " and the other files" : ""); }
  Choice All() const {
    Choice all(spool->count(), true);
    return all;
  }
};

// Calls `visit` with a key for each example, which is the same for records with the same prompt. With no
// prompt, the whole text is the key.
template <typename Visit>
void ForEachPromptKey(const ExampleSpool& spool, bool has_prompts, const Visit& visit) {
  uint64_t key = 0;
  spool.ForEach([&](const Example& example, Origin origin) {
    if (origin.part == 0) {
      key = 0;
      for (int i = 0; i < example.length() && !(has_prompts && example.supervised[i]); ++i)
        key = Mix(key, example.ids[i]);
    }
    visit(key);
  });
}

// Whole prompts, drawn at random.
Choice HoldOut(const TokenizedFiles& files, const Section& section) {
  std::vector<uint64_t> keys;
  keys.reserve(files.spool->count());
  ForEachPromptKey(*files.spool, section.has_prompts(), [&](uint64_t key) { keys.push_back(key); });
  const int64_t wanted =
      std::max<int64_t>(1, std::llround(section.spec.eval_fraction() * static_cast<double>(keys.size())));
  std::ranges::nth_element(keys, keys.begin() + wanted - 1);
  Choice held_out;
  ForEachPromptKey(*files.spool, section.has_prompts(),
                   [&](uint64_t key) { held_out.push_back(key <= keys[wanted - 1]); });
  if (!std::ranges::contains(held_out, false)) {
    throw InputError(
        "data.eval_fraction leaves nothing of {} to train on: examples with the same prompt are held out "
        "together",
        files.name());
  }
  return held_out;
}

// A random `limit` of those that are chosen. 0 means all.
Choice Sample(Choice chosen, int limit) {
  const int64_t count = std::ranges::count(chosen, true);
  if (limit == 0 || limit >= count) return chosen;
  const std::vector<size_t> order = Permutation(count, Mix(0, "sample"));
  Choice drawn(count);
  for (int i = 0; i < limit; ++i) drawn[order[i]] = true;
  for (size_t index = 0, seen = 0; index < chosen.size(); ++index) {
    if (chosen[index]) chosen[index] = drawn[seen++];
  }
  return chosen;
}

// Some examples, named by their first few lines in the first file that has any.
class ExampleLocations {
 public:
  void Add(Origin origin) {
    constexpr size_t kShown = 10;
    if (count_++ == 0) file_ = static_cast<int>(origin.file);
    if (std::cmp_equal(origin.file, file_) && lines_.size() < kShown)
      lines_.push_back(std::to_string(origin.line));
  }

  size_t count() const { return count_; }
  int file() const { return file_; }
  std::string FormatLines() const {
    return fmt::format("line{} {}{}", lines_.size() > 1 ? "s" : "", Join(lines_),
                       count_ > lines_.size() ? fmt::format(" and {} more", count_ - lines_.size()) : "");
  }

 private:
  int file_ = 0;
  size_t count_ = 0;
  std::vector<std::string> lines_;
};

void RefuseLongExamples(const ExampleLocations& examples, const FileNames& names, const v1::DataSpec& spec) {
  if (examples.count() == 0) return;
  if (spec.overlong() == "truncate") {
    throw InputError(
        "{}: cutting to {} tokens leaves nothing to train on at {}. Raise data.max_length, or set "
        "data.overlong to drop.",
        names[examples.file()], spec.max_length(), examples.FormatLines());
  }
  throw InputError(
      "{}: examples are longer than {} tokens at {}. Raise data.max_length if the base allows it, or set "
      "data.overlong to drop or truncate.",
      names[examples.file()], spec.max_length(), examples.FormatLines());
}

class Preparer {
 public:
  Preparer(const FileFinder& find, const Tokenizer& tokenizer, const Path& scratch_folder, PreparedData& data)
      : find_(find), tokenizer_(tokenizer), scratch_folder_(scratch_folder), data_(data) {}

  Section Prepare(const v1::DataSpec& given) {
    Section section{given};
    retriever_.reset();
    if (given.has_retrieve()) {
      const std::string& name = given.retrieve().from();
      retriever_.emplace(given, DataFile::OnDisk(find_(name), name));
      section.spec.mutable_retrieve()->set_hash(HashFile(find_(name)));
    }
    if (given.has_chat_template()) {
      const std::string& name = given.chat_template();
      section.spec.set_chat_template_source(
          DecodeText(ReadFile(find_(name), jinja::kSourceLimitBytes), name));
    }
    SectionState state{.spec = section.spec, .is_inferred = !HasTemplates(given)};
    const TokenizedFiles files = Tokenize(given.train(), given, state);
    section.spec = state.spec;
    Choice train = files.All();
    if (given.has_eval_fraction()) {
      train = HoldOut(files, section);
      section.eval = FitToLength(files, Sample(train, given.eval_limit()), given);
      train.flip();
    } else if (!given.eval().empty()) {
      const TokenizedFiles eval = Tokenize(given.eval(), given, state);
      section.eval = FitToLength(eval, Sample(eval.All(), given.eval_limit()), given);
    }
    section.train = FitToLength(files, Sample(std::move(train), given.limit()), given);
    section.unused_fields = std::move(state.unused_fields);
    data_.dropped += state.dropped_count;
    return section;
  }

 private:
  TokenizedFiles Tokenize(const FileNames& names, const v1::DataSpec& given, SectionState& state) {
    const auto spool = std::make_shared<ExampleSpool>(scratch_folder_);
    for (int number = 0; number < names.size(); ++number) {
      const DataFile file = DataFile::OnDisk(find_(names[number]), names[number]);
      const int64_t before = spool->count() + state.dropped_count;
      if (IsPlainText(file.name, given)) {
        tokenizer_.AppendBlocks(file, number, given.max_length(), *spool);
      } else {
        tokenizer_.AppendRecords(file, number, state, retriever_ ? &*retriever_ : nullptr, *spool);
      }
      if (spool->count() + state.dropped_count == before) throw InputError("{} holds no examples", file.name);
    }
    if (spool->count() == 0) throw InputError("{}: data.degenerate drops every record", names[0]);
    spool->Flush();
    if (given.task() == "dpo" && !given.has_degenerate()) WarnOfEqualAnswers({names, spool});
    return {names, spool};
  }

  // Such a pair has no gradient, so it does no harm, and many published data sets have a few.
  void WarnOfEqualAnswers(const TokenizedFiles& files) {
    ExampleLocations pairs;
    files.spool->ForEach([&](const Example& example, Origin origin) {
      if (HasEqualBranches(example)) pairs.Add(origin);
    });
    if (pairs.count() == 0) return;
    const std::string cause = fmt::format("{}: the chosen and the rejected answer are the same at {}",
                                          files.names[pairs.file()], pairs.FormatLines());
    if (std::cmp_equal(pairs.count(), files.spool->count()))
      throw InputError("{}, so no pair teaches a preference", cause);
    data_.warnings.push_back(cause +
                             ". Such a pair teaches nothing. Set data.degenerate to drop to leave it out.");
  }

  std::shared_ptr<const ExampleSpool> FitToLength(const TokenizedFiles& files, const Choice& chosen,
                                                  const v1::DataSpec& spec) {
    const int limit = spec.max_length();
    if (files.spool->longest() <= limit && !std::ranges::contains(chosen, false)) return files.spool;
    const auto fitted = std::make_shared<ExampleSpool>(scratch_folder_);
    ExampleLocations refused;
    size_t index = 0;
    files.spool->ForEach([&](const Example& example, Origin origin) {
      if (!chosen[index++]) return;
      if (example.longest_sequence() <= limit) {
        fitted->Append(example, origin);
      } else if (spec.overlong() == "drop") {
        ++data_.dropped;
      } else if (const auto cut = spec.overlong() == "truncate" ? Truncated(example, limit) : std::nullopt) {
        fitted->Append(ExampleAt(*cut, 0), origin);
        ++data_.truncated;
      } else {
        refused.Add(origin);
      }
    });
    RefuseLongExamples(refused, files.names, spec);
    if (fitted->count() == 0)
      throw InputError("{}: every example is longer than data.max_length, {} tokens", files.name(), limit);
    fitted->Flush();
    return fitted;
  }

  const FileFinder& find_;
  FileTokenizer tokenizer_;
  std::optional<Retriever> retriever_;  // Of the section at hand.
  const Path& scratch_folder_;
  PreparedData& data_;
};

}  // namespace

PreparedData PrepareData(const v1::DataSpec& spec, const FileFinder& find, const Tokenizer& tokenizer,
                         int context, const Path& scratch_folder) {
  PreparedData data{.spec = spec, .mask_token = tokenizer.mask_token()};
  ResolveDataSpec(data.spec, context);
  ResolveLabels(data.spec, find);
  Preparer preparer(find, tokenizer, scratch_folder, data);
  ForEachSection(data.spec, [&](v1::DataSpec& section) {
    section = data.sections.emplace_back(preparer.Prepare(section)).spec;
  });
  return data;
}

}  // namespace graft
