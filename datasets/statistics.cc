#include "datasets/statistics.h"

#include <algorithm>

#include "common/text.h"
#include "datasets/labels.h"

namespace graft {
namespace {

size_t HashOf(const Example& example, bool prompt_only) {
  const size_t count = prompt_only ? example.prompt_length() : example.length();
  return std::hash<std::string_view>()(AsBytes(example.ids.first(count)));
}

// Returns the duplicates and the leaks.
std::pair<int64_t, int64_t> CountEqual(std::span<const Section> sections, bool by_prompt) {
  std::vector<size_t> trained;
  size_t count = 0;
  for (const Section& section : sections) count += section.train->count();
  trained.reserve(count);
  for (const Section& section : sections) {
    section.train->ForEach([&](const Example& example, Origin) {
      trained.push_back(HashOf(example, by_prompt && section.has_prompts()));
    });
  }
  std::ranges::sort(trained);
  int64_t leaks = 0;
  for (const Section& section : sections) {
    if (!section.eval) continue;
    section.eval->ForEach([&](const Example& example, Origin) {
      leaks +=
          std::ranges::binary_search(trained, HashOf(example, by_prompt && section.has_prompts())) ? 1 : 0;
    });
  }
  return {std::ssize(std::ranges::unique(trained)), leaks};
}

std::vector<int32_t> CompletionOf(const Example& example, const Tokenizer& tokenizer) {
  std::vector<int32_t> ids;
  for (int i = 0; i < example.length(); ++i) {
    if (example.supervised[i]) ids.push_back(example.ids[i]);
  }
  if (!ids.empty() && tokenizer.IsEndToken(ids.back())) ids.pop_back();
  return ids;
}

std::vector<ClassCount> CountLabels(const Section& section) {
  std::vector<ClassCount> classes;
  for (const std::string& name : section.spec.labels()) classes.push_back({.name = name, .spellings = 1});
  for (int choice = 0; choice < section.spec.choices_size(); ++choice)
    classes.push_back({.name = std::to_string(choice), .spellings = 1});
  if (classes.empty()) return {};
  section.train->ForEach(
      [&](const Example& example, Origin) { ++classes[static_cast<size_t>(*example.label)].examples; });
  if (section.eval)
    section.eval->ForEach([&](const Example& example, Origin) {
      ++classes[static_cast<size_t>(*example.label)].eval_examples;
    });
  std::ranges::stable_sort(classes, std::greater(), &ClassCount::examples);
  return classes;
}

}  // namespace

std::map<int, int> LengthPercentiles(std::span<const Section> sections, std::initializer_list<int> percents) {
  std::map<int, int64_t> of_length;
  int64_t count = 0;
  for (const Section& section : sections) {
    section.train->ForEach([&](const Example& example, Origin) { ++of_length[example.longest_sequence()]; });
    count += section.train->count();
  }
  std::map<int, int> percentiles;
  int64_t so_far = 0;
  for (const auto& [length, examples] : of_length) {
    so_far += examples;
    for (const int percent : percents) {
      if (so_far * 100 >= count * percent) percentiles.try_emplace(percent, length);
    }
  }
  return percentiles;
}

Repeats CountRepeats(std::span<const Section> sections) {
  const auto [duplicates, leaked_examples] = CountEqual(sections, false);
  const bool holds_out =
      std::ranges::any_of(sections, [](const Section& section) { return section.eval != nullptr; });
  return {duplicates, leaked_examples, holds_out ? CountEqual(sections, true).second : 0};
}

std::vector<ClassCount> CountClasses(const Section& section, const Tokenizer& tokenizer) {
  constexpr int64_t kClassLimit = 200;
  constexpr size_t kSpellingLimit = 5 * kClassLimit;
  if (HasLabels(section.spec)) return CountLabels(section);
  if (!section.has_prompts() || section.spec.task() == "dpo") return {};
  std::map<std::vector<int32_t>, ClassCount> spellings;
  const auto tally = [&](const ExampleSpool& spool, int64_t ClassCount::* counter) {
    ExampleSpool::Reader reader(spool);
    for (int64_t i = 0; i < spool.count() && spellings.size() <= kSpellingLimit; ++i)
      ++(spellings[CompletionOf(reader.Next(), tokenizer)].*counter);
  };
  tally(*section.train, &ClassCount::examples);
  if (section.eval) tally(*section.eval, &ClassCount::eval_examples);
  if (spellings.size() > kSpellingLimit) return {};

  std::map<std::string, ClassCount> by_name;
  for (const auto& [ids, spelling] : spellings) {
    ClassCount& merged = by_name[std::string(Trim(tokenizer.Decode(ids)))];
    merged.examples += spelling.examples;
    merged.eval_examples += spelling.eval_examples;
    ++merged.spellings;
  }
  if (std::ssize(by_name) > std::min(kClassLimit, section.train->count() / 2)) return {};
  std::vector<ClassCount> classes;
  classes.reserve(by_name.size());
  for (const auto& [name, merged] : by_name) classes.emplace_back(merged).name = name;
  std::ranges::stable_sort(classes, std::greater(), &ClassCount::examples);
  return classes;
}

}  // namespace graft
