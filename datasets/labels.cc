#include "datasets/labels.h"

#include <utf8proc.h>

#include <charconv>
#include <cmath>
#include <map>

#include "common/json.h"
#include "common/text.h"
#include "datasets/data_spec.h"
#include "datasets/record_json.h"
#include "datasets/template.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr size_t kClassesLimit = 10'000;

std::optional<double> AsNumber(std::string_view text) {
  double value = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), value);
  const bool whole = fault == std::errc() && end == text.end();
  return whole && std::isfinite(static_cast<float>(value)) ? std::optional(value) : std::nullopt;
}

// The same for " Yes." and "yes", for "1" and "1.0", and for the ways to encode "é". "01" is a name of its
// own.
std::string ClassKey(const std::string& label) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(label.c_str())), free);
  std::string_view key = Trim(folded ? reinterpret_cast<const char*>(folded.get()) : label.c_str());
  if (key.ends_with(".0") && AsNumber(key)) key.remove_suffix(2);
  if (key.size() > 1 && key.ends_with('.') && !key.ends_with("..")) key.remove_suffix(1);
  return std::string(key);
}

// The labels of the training files, each in its least spelling, so that the order of the rows does not
// matter.
class LabelCensus {
 public:
  void Read(const v1::DataSpec& section, const FileFinder& find) {
    FieldNames fields;
    const Template label = At("data.label", [&] { return Template(section.label(), fields); });
    const RecordQuery query{.layouts = {fields}, .columns = {std::from_range, section.columns()}};
    for (const std::string& name : section.train()) {
      ReadRecords(DataFile::OnDisk(find(name), name), query, [&](const Record& record) {
        Add(std::string(Trim(label.Render(record))), name, record.line);
      });
    }
  }

  // Empty if they are scores.
  std::vector<std::string> Classes(bool may_be_scores) const {
    std::vector<std::string> classes;
    classes.reserve(spellings_.size());
    for (const auto& [key, spelling] : spellings_) classes.push_back(spelling);
    const auto numbers =
        std::ranges::count_if(classes, [](const std::string& name) { return AsNumber(name).has_value(); });
    if (may_be_scores && (numbers > 2 || decimal_commas_ > 2))
      return {};  // Whatever is not a number is then refused at its line.
    if (!first_fraction_.empty() && numbers + decimal_commas_ > 2 &&
        2 * (numbers + decimal_commas_) > std::ssize(classes)) {
      throw InputError(
          "{}, which looks like a score, and classify takes one class for each record. There is no "
          "regression task "
          "for single texts. If these numbers are classes, list them in data.labels.",
          first_fraction_);
    }
    if (classes.size() > kClassesLimit)
      throw InputError("data.label has more than {} classes. Does it name the right field?", kClassesLimit);
    if (classes.size() < 2)
      throw InputError("data.label must have at least two classes, and has only {}", Dump(classes));
    if (numbers == std::ssize(classes))
      std::ranges::stable_sort(classes, {}, [](const std::string& name) { return *AsNumber(name); });
    return classes;
  }

 private:
  void Add(std::string label, const std::string& file, size_t line) {
    if (label.empty()) throw InputError("{}:{}: the label is empty", file, line);
    if (spellings_.size() > kClassesLimit) return;
    const auto [entry, is_new] = spellings_.try_emplace(ClassKey(label), label);
    entry->second = std::min(entry->second, label);
    if (!is_new) return;
    if (TryParseContainer(label)) {
      throw InputError(
          "{}:{}: the label {:.80} has several values, and classify takes one class for each record. There "
          "is no "
          "multi-label task. Select one value, as in \"{{label[0]}}\", or list each combination in "
          "data.labels.",
          file, line, label);
    }
    const std::optional<double> number = AsNumber(Replaced(label, ",", "."));
    if (number && label.contains(',')) ++decimal_commas_;
    if (number && *number != std::floor(*number) && first_fraction_.empty())
      first_fraction_ = fmt::format("{}:{}: the label is {}", file, line, label);
  }

  std::map<std::string, std::string> spellings_;
  int decimal_commas_ = 0;
  std::string first_fraction_;  // The location and the text of the first number that is not an integer.
};

}  // namespace

std::vector<std::string> ClassesOf(const v1::DataSpec& spec) {
  const auto& labels = (spec.mixture().empty() ? spec : spec.mixture(0)).labels();
  return {std::from_range, labels};
}

void ResolveLabels(v1::DataSpec& spec, const FileFinder& find) {
  const std::string task = SectionsOf(spec)[0].task();
  if (!HasLabels(task) || task == "multiple_choice") return;
  std::vector<std::string> classes;
  ForEachSection(spec, [&](const v1::DataSpec& section) {
    if (section.labels().empty()) return;
    if (!classes.empty() && ClassesOf(section) != classes)
      throw InputError("data.labels differs from an earlier section's");
    classes = ClassesOf(section);
    if (classes.size() < 2 || classes.size() > kClassesLimit)
      throw InputError("data.labels must list between 2 and {} classes", kClassesLimit);
  });
  if (classes.empty()) {
    LabelCensus census;
    ForEachSection(spec, [&](const v1::DataSpec& section) { census.Read(section, find); });
    classes = census.Classes(task == "similarity");
  }
  ForEachSection(
      spec, [&](v1::DataSpec& section) { section.mutable_labels()->Assign(classes.begin(), classes.end()); });
}

LabelReader::LabelReader(const v1::DataSpec& section)
    : classes_(ClassesOf(section)), choices_(section.choices_size()) {
  for (int index = 0; index < std::ssize(classes_); ++index) {
    if (!indices_.emplace(classes_[index], index).second)
      throw InputError("data.labels has {} twice", Dump(classes_[index]));
    const auto [entry, is_new] = keyed_indices_.emplace(ClassKey(classes_[index]), index);
    if (!is_new) entry->second = -1;
  }
}

float LabelReader::Read(std::string_view text) const {
  text = Trim(text);
  if (!classes_.empty()) {
    const std::string name(text);
    if (const auto exact = indices_.find(name); exact != indices_.end())
      return static_cast<float>(exact->second);
    const auto alike = keyed_indices_.find(ClassKey(name));
    if (alike != keyed_indices_.end() && alike->second >= 0) return static_cast<float>(alike->second);
    throw InputError(
        "the label {:.80} is not one of the {} classes, which are those of data.labels or else of the "
        "training data.{}",
        Dump(text), classes_.size(), Suggestion(text, classes_));
  }
  const std::optional<double> number = AsNumber(text);
  if (choices_ > 0 && (!number || *number != std::floor(*number) || *number < 0 || *number >= choices_))
    throw InputError("the label is {:.80}, and must be the index of a choice, from 0 to {}", Dump(text),
                     choices_ - 1);
  if (!number)
    throw InputError(
        "the label {:.80} is not a score, such as 3.5. If the labels are classes, list them in data.labels.",
        Dump(text));
  return static_cast<float>(*number);
}

}  // namespace graft
