#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graft/v1/job.pb.h"

namespace graft {

// Tokens that a job learns rather than the base (Radford et al., 2018). No tokenizer gives their ids.
enum LearnedToken : int32_t { kStartToken = -(1 << 20), kDelimiterToken, kExtractToken };
inline constexpr int kLearnedTokens = 3;
constexpr bool IsLearned(int32_t id) { return id >= kStartToken && id < kStartToken + kLearnedTokens; }

// A view of one tokenized example. It is one sequence, or several that start with the same stem and go on
// with a branch each: a prompt with two answers, say. A sequence's first token is never supervised.
struct Example {
  std::span<const int32_t> ids;
  std::span<const bool> supervised;
  std::span<const int32_t> branches;  // Where each starts among the ids. The stem is before the first.
  std::optional<float> label;         // A class's or a choice's index, or a score.

  int length() const { return static_cast<int>(ids.size()); }
  int supervised_tokens() const { return static_cast<int>(std::ranges::count(supervised, true)); }
  // The tokens before the first that is supervised.
  int prompt_length() const {
    return static_cast<int>(std::ranges::find(supervised, true) - supervised.begin());
  }

  // An example with no branches counts as one, on an empty stem.
  int sequences() const { return std::max(1, static_cast<int>(branches.size())); }
  int stem_length() const { return branches.empty() ? 0 : branches[0]; }
  Example Stem() const { return Part(0, stem_length()); }
  Example Branch(int index) const {
    return branches.empty() ? Part(0, length())
                            : Part(branches[index], index + 1 < sequences() ? branches[index + 1] : length());
  }
  Example Part(size_t begin, size_t end) const {
    return {ids.subspan(begin, end - begin), supervised.subspan(begin, end - begin)};
  }
  std::vector<int32_t> Sequence(int index) const;
  int longest_sequence() const;
};

inline int CountOf(const v1::Examples& examples) { return examples.ends_size(); }
Example ExampleAt(const v1::Examples& examples, int index);

// Appends an example that is supervised from `first_supervised` on.
void Append(std::span<const int32_t> ids, size_t first_supervised, v1::Examples& examples);
void Append(const Example& example, v1::Examples& examples);
// Adds more tokens to the last example.
void Extend(std::span<const int32_t> ids, size_t first_supervised, v1::Examples& examples);
// Adds a branch to the last example.
void AddBranch(const Example& branch, v1::Examples& examples);
// Appends only an example's branches' starts and its label.
void AppendStructure(const Example& example, v1::Examples& examples);

// Whether `example` has two branches with the same ids, as a pair that teaches no preference does.
bool HasEqualBranches(const Example& example);

// One example: `example` with each sequence cut to `limit` tokens. One with a label keeps its last token,
// which the answer is read from. Empty if nothing would be left of a text, or nothing to learn.
std::optional<v1::Examples> Truncated(const Example& example, int limit);

// Shows examples to a visitor, one at a time, and the same ones each time that it is called.
using ExampleVisitor = std::function<void(const Example&)>;
using ExampleSequence = std::function<void(const ExampleVisitor&)>;

struct Totals {
  int examples = 0;
  int64_t tokens = 0;
  int64_t supervised_tokens = 0;
  int longest = 0;  // With the stem counted for each branch.
  int32_t highest_id = 0;

  // Throws InputError if an id has no embedding.
  void RequireWithin(int vocabulary) const;
};

// Both throw InputError if there are more tokens than a job may have.
Totals TotalsOf(const ExampleSequence& examples);
void RequireFewEnoughTokens(int64_t tokens);

}  // namespace graft
