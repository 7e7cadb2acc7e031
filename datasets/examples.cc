#include "datasets/examples.h"

#include "common/error.h"

namespace graft {
namespace {

void AppendIds(std::span<const int32_t> ids, v1::Examples& examples) {
  RequireFewEnoughTokens(examples.ids_size() + std::ssize(ids));
  examples.mutable_ids()->Add(ids.begin(), ids.end());
  examples.add_ends(examples.ids_size());
}

void AppendTokens(const Example& example, v1::Examples& examples) {
  AppendIds(example.ids, examples);
  examples.mutable_supervised()->Add(example.supervised.begin(), example.supervised.end());
}

}  // namespace

std::vector<int32_t> Example::Sequence(int index) const {
  std::vector<int32_t> sequence(ids.begin(), ids.begin() + stem_length());
  const Example branch = Branch(index);
  sequence.append_range(branch.ids);
  return sequence;
}

int Example::longest_sequence() const {
  if (branches.empty()) return length();
  int longest = 0;
  for (int index = 0; index < sequences(); ++index) longest = std::max(longest, Branch(index).length());
  return stem_length() + longest;
}

Example ExampleAt(const v1::Examples& examples, int index) {
  const size_t begin = index == 0 ? 0 : examples.ends(index - 1);
  const size_t count = examples.ends(index) - begin;
  const size_t branches = examples.branch_count();
  return {{examples.ids().data() + begin, count},
          {examples.supervised().data() + begin, count},
          {examples.branches().data() + index * branches, branches},
          examples.labels().empty() ? std::nullopt : std::optional(examples.labels(index))};
}

void RequireFewEnoughTokens(int64_t tokens) {
  constexpr int64_t kTokenLimit = 400'000'000;  // It keeps a shard under Protobuf's 2 GB.
  if (tokens > kTokenLimit) {
    throw InputError(
        "an epoch may have at most {} tokens. Set data.limit, or in a mixture bring the weights closer to "
        "the sections' sizes.",
        kTokenLimit);
  }
}

void Totals::RequireWithin(int vocabulary) const {
  if (highest_id >= vocabulary)
    throw InputError("the tokenizer gives the id {}, and the base has only {} embeddings", highest_id,
                     vocabulary);
}

Totals TotalsOf(const ExampleSequence& examples) {
  Totals totals;
  examples([&](const Example& example) {
    ++totals.examples;
    totals.tokens += example.length();
    totals.supervised_tokens += example.supervised_tokens();
    totals.longest =
        std::max(totals.longest, example.length() + (example.sequences() - 1) * example.stem_length());
    totals.highest_id = std::max(totals.highest_id, std::ranges::max(example.ids));
    RequireFewEnoughTokens(totals.tokens);
  });
  return totals;
}

void Append(std::span<const int32_t> ids, size_t first_supervised, v1::Examples& examples) {
  AppendIds(ids, examples);
  for (size_t i = 0; i < ids.size(); ++i) examples.add_supervised(i > 0 && i >= first_supervised);
}

void Extend(std::span<const int32_t> ids, size_t first_supervised, v1::Examples& examples) {
  examples.mutable_ends()->RemoveLast();
  AppendIds(ids, examples);
  for (size_t i = 0; i < ids.size(); ++i) examples.add_supervised(i >= first_supervised);
}

void Append(const Example& example, v1::Examples& examples) {
  AppendTokens(example, examples);
  AppendStructure(example, examples);
}

void AppendStructure(const Example& example, v1::Examples& examples) {
  if (!example.branches.empty()) examples.set_branch_count(example.sequences());
  examples.mutable_branches()->Add(example.branches.begin(), example.branches.end());
  if (example.label) examples.add_labels(*example.label);
}

void AddBranch(const Example& branch, v1::Examples& examples) {
  examples.mutable_ends()->RemoveLast();
  const int earlier = CountOf(examples);
  examples.add_branches(examples.ids_size() - (earlier == 0 ? 0 : examples.ends(earlier - 1)));
  if (earlier == 0) examples.set_branch_count(examples.branches_size());
  AppendTokens(branch, examples);
}

bool HasEqualBranches(const Example& example) {
  return example.sequences() == 2 && std::ranges::equal(example.Branch(0).ids, example.Branch(1).ids);
}

std::optional<v1::Examples> Truncated(const Example& example, int limit) {
  const int room = limit - example.stem_length();
  v1::Examples cut;
  AppendTokens(example.Stem(), cut);
  for (int index = 0; index < example.sequences(); ++index) {
    const Example branch = example.Branch(index);
    const int tail = example.label ? 1 : 0;
    const int head = std::min(room, branch.length()) - tail;
    if (head < 1) return std::nullopt;
    // Every text is followed by a learned token or by the closing one. The last text must keep a token.
    const auto follows_text = [&](int32_t id) { return IsLearned(id) || id == branch.ids.back(); };
    if (example.label && branch.length() > room &&
        std::any_of(&branch.ids[head - 1], &branch.ids.back(), follows_text))
      return std::nullopt;
    if (!example.label && branch.Part(0, head).supervised_tokens() == 0) return std::nullopt;
    AddBranch(branch.Part(0, head), cut);
    if (example.label) Extend(branch.ids.last(1), 1, cut);
  }
  if (HasEqualBranches(ExampleAt(cut, 0)) && !example.label && !HasEqualBranches(example))
    return std::nullopt;
  if (example.branches.empty()) {
    cut.clear_branches();
    cut.clear_branch_count();
  }
  if (example.label) cut.add_labels(*example.label);
  return cut;
}

}  // namespace graft
