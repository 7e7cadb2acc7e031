#include "datasets/retriever.h"

#include <ranges>

#include "common/error.h"
#include "datasets/data_spec.h"
#include "datasets/labels.h"
#include "datasets/text_reader.h"

namespace graft {

Retriever::Retriever(const v1::DataSpec& spec, const DataFile& file) : count_(spec.retrieve().k()) {
  for (const std::string& input : InputTemplates(spec)) {
    const Template parsed(input, input_fields_);
  }
  const std::string format = FileFormat(file.name);
  index_.emplace(format == ".txt" || format == ".md" ? ReadParagraphs(file) : ReadExamples(spec, file));
  if (passages_.empty()) throw InputError("{} holds nothing to retrieve", file.name);
}

void Retriever::Keep(std::string passage, const DataFile& file) {
  bytes_ += passage.size();
  if (bytes_ > kPassageLimitBytes)
    throw InputError("{}: the passages may come to at most {}", file.name, ByteSize(kPassageLimitBytes));
  passages_.push_back(std::move(passage));
}

// A file with no blank line between its lines has one passage a line.
std::vector<std::string> Retriever::ReadParagraphs(const DataFile& file) {
  std::vector<bool> starts_paragraph;
  size_t previous_line = 0;
  ForEachLine(file, [&](const std::string& line, size_t number) {
    starts_paragraph.push_back(passages_.empty() || number > previous_line + 1);
    previous_line = number;
    Keep(std::string(Trim(line)), file);
  });
  if (std::ranges::count(starts_paragraph, true) == 1) return passages_;
  const std::vector<std::string> lines = std::exchange(passages_, {});
  for (size_t i = 0; i < lines.size(); ++i)
    (starts_paragraph[i] ? passages_.emplace_back() : passages_.back() += '\n') += lines[i];
  return passages_;
}

// Records that have an input are found by it, and others by their whole passage.
std::vector<std::string> Retriever::ReadExamples(const v1::DataSpec& spec, const DataFile& file) {
  const v1::Retrieval& retrieval = spec.retrieve();
  RecordQuery query{.layouts = {input_fields_, {}}, .templates_key = "data.retrieve.passage"};
  if (std::ranges::contains(spec.train(), retrieval.from()) && !IsJsonFile(file.name))
    query.columns = {std::from_range, spec.columns()};
  const std::string& answer = HasLabels(spec)     ? spec.label()
                              : spec.has_chosen() ? spec.chosen()
                                                  : spec.completion();
  const std::string example =
      Join(InputTemplates(spec), "\n") + (HasLabels(spec) || spec.chat() ? "\n" : "") + answer;
  const auto templates = At("data.retrieve.passage", [&] {
    return std::array{Template(retrieval.has_passage() ? retrieval.passage() : example, query.layouts[0]),
                      Template(retrieval.has_passage() ? retrieval.passage() : "{text}", query.layouts[1])};
  });
  std::vector<std::string> keys;
  ReadRecords(file, query, [&](const Record& record) {
    Keep(templates[record.layout].Render(record), file);
    keys.push_back(record.layout == 0 ? InputOf(record) : passages_.back());
  });
  return keys;
}

// The fields alone: a template's own words would match everything.
std::string Retriever::InputOf(const Record& record) const {
  std::string input;
  for (size_t i = 0; i < input_fields_.size(); ++i) input += record.values[i].value_or("") + "\n";
  return input;
}

std::string Retriever::PassagesFor(const Record& record) const {
  const std::vector<size_t> nearest = index_->Nearest(InputOf(record), count_);
  std::string text;
  for (const size_t index : std::views::reverse(nearest)) text += passages_[index] + "\n\n";
  return text;
}

}  // namespace graft
