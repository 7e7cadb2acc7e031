#pragma once

#include <map>
#include <string>
#include <vector>

#include "datasets/mixture.h"
#include "datasets/tokenizer/tokenizer.h"

// What a careful user wants to know of their data before training. Each example counts once, whatever its
// weight.
namespace graft {

// For each percent, the length that so many of the training examples do not pass. 0 gives the shortest.
std::map<int, int> LengthPercentiles(std::span<const Section> sections, std::initializer_list<int> percents);

struct Repeats {
  int64_t duplicates = 0;       // Training examples that equal an earlier one.
  int64_t leaked_examples = 0;  // Held-out examples that are also trained on.
  int64_t leaked_prompts = 0;   // Held-out examples whose prompt is. With no prompt, the whole text counts.
};

// It compares 64-bit hashes.
Repeats CountRepeats(std::span<const Section> sections);

struct ClassCount {
  std::string name;
  int64_t examples = 0;
  int64_t eval_examples = 0;
  int spellings = 0;  // More than one if some differ in the white space around them.
};

// The distinct completions, the commonest first. Empty unless they are few enough to be labels.
std::vector<ClassCount> CountClasses(const Section& section, const Tokenizer& tokenizer);

}  // namespace graft
