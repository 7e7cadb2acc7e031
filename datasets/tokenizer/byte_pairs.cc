#include "datasets/tokenizer/byte_pairs.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <queue>

#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr int32_t kNoToken = -1;
constexpr std::string_view kSpaceMark = "\u2581";

template <typename T>
using MinimumHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;
using Candidate = std::pair<int32_t, int>;  // A merge's rank, and its left symbol.

// A MinimumHeap<Candidate> for a very long word, in which one heap would miss the cache at every level.
class HeapPerRank {
 public:
  bool empty() const { return heaps_.empty(); }
  Candidate top() const { return {heaps_.begin()->first, heaps_.begin()->second.top()}; }
  void emplace(int32_t rank, int left) { heaps_[rank].push(left); }

  void pop() {
    heaps_.begin()->second.pop();
    if (heaps_.begin()->second.empty()) heaps_.erase(heaps_.begin());
  }

 private:
  absl::btree_map<int32_t, MinimumHeap<int>> heaps_;
};

}  // namespace

BytePairs::BytePairs(const Json& model, const Vocabulary& vocabulary, bool byte_level)
    : vocabulary_(vocabulary),
      byte_level_(byte_level),
      whole_words_first_(ValueOr(model, "ignore_merges", false)),
      fuses_unknown_(ValueOr(model, "fuse_unk", false)),
      word_end_(ValueOr<std::string>(model, "end_of_word_suffix", "")),
      unknown_(vocabulary.Find(ValueOr<std::string>(model, "unk_token", ""))) {
  if (ValueOr(model, "dropout", 0.0) != 0 ||
      !ValueOr<std::string>(model, "continuing_subword_prefix", "").empty())
    throw InputError("BPE with dropout or a continuing_subword_prefix is not supported");
  if (ValueOr(model, "byte_fallback", false)) {
    for (int byte = 0; byte < 256; ++byte) fallback_ids_[byte] = vocabulary.Find(FallbackSpelling(byte));
  }
  if (!byte_level && !whole_words_first_ && word_end_.empty() && vocabulary.Find(kSpaceMark))
    ends_part_.set();
  merges_.reserve(model.at("merges").size());
  int32_t rank = 0;
  for (const Json& merge : model.at("merges")) {
    if (merge.is_string()) {
      const auto& pair = merge.get_ref<const std::string&>();
      AddMerge(pair.substr(0, pair.find(' ')), pair.substr(pair.find(' ') + 1), rank++);
    } else {
      AddMerge(merge.at(0), merge.at(1), rank++);
    }
  }
}

void BytePairs::AddMerge(const std::string& left, const std::string& right, int32_t rank) {
  if (left.empty() || right.empty()) throw InputError("a merge has an empty side");
  merges_.insert_or_assign({vocabulary_.Require(left), vocabulary_.Require(right)},
                           Merge{rank, vocabulary_.Require(left + right)});
  if (!right.starts_with(kSpaceMark)) return;
  ends_part_.reset(static_cast<unsigned char>(left.back()));
  // A token such as <0x0A> or <unk> does not end with the byte that it spells last.
  if (left.size() > 1 && left.ends_with('>') && left.contains('<')) ends_part_.reset();
}

const BytePairs::Merge* BytePairs::FindMerge(int32_t left, int32_t right) const {
  const auto found = merges_.find({left, right});
  return found == merges_.end() ? nullptr : &found->second;
}

// With no token for the unknown, a character that has no token is dropped, as Hugging Face drops it.
std::vector<int32_t> BytePairs::Symbols(std::string_view word) const {
  std::vector<int32_t> ids;
  bool owes_unknown = false;
  const auto settle = [&] {
    if (std::exchange(owes_unknown, false)) ids.push_back(*unknown_);
  };
  while (!word.empty()) {
    std::string symbol(TakeCharacter(word));
    if (word.empty()) symbol += word_end_;
    if (const std::optional<int32_t> id = vocabulary_.Find(symbol)) {
      settle();
      ids.push_back(*id);
    } else if (std::ranges::all_of(symbol,
                                   [&](unsigned char byte) { return fallback_ids_[byte].has_value(); })) {
      for (const unsigned char byte : symbol) ids.push_back(*fallback_ids_[byte]);
    } else {
      if (!fuses_unknown_) settle();
      owes_unknown = unknown_.has_value();
    }
  }
  settle();
  return ids;
}

template <typename Heap>
void BytePairs::MergeSymbols(std::vector<int32_t>& ids) const {
  // A linked list of symbols, and a heap of (rank, left symbol) in which stale entries are skipped.
  const int count = static_cast<int>(ids.size());
  std::vector<int> next(count);
  std::vector<int> previous(count);
  Heap candidates;
  const auto merge_at = [&](int left) {
    return left < 0 || ids[left] == kNoToken || next[left] == count ? nullptr
                                                                    : FindMerge(ids[left], ids[next[left]]);
  };
  const auto propose = [&](int left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (int i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i] = i - 1;
    propose(i);
  }
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    ids[left] = merge->id;
    ids[next[left]] = kNoToken;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    propose(previous[left]);
    propose(left);
  }
  std::erase(ids, kNoToken);
}

void BytePairs::Encode(std::string_view word, std::vector<int32_t>& ids) const {
  const std::string spelling = byte_level_ ? SpellBytes(word) : std::string(word);
  if (const std::optional<int32_t> whole = whole_words_first_ ? vocabulary_.Find(spelling) : std::nullopt) {
    ids.push_back(*whole);
    return;
  }
  std::vector<int32_t> symbols = Symbols(spelling);
  constexpr size_t kLongWord = 1 << 15;
  symbols.size() < kLongWord ? MergeSymbols<MinimumHeap<Candidate>>(symbols)
                             : MergeSymbols<HeapPerRank>(symbols);
  ids.append_range(symbols);
}

size_t BytePairs::FirstPart(std::string_view word) const {
  if (ends_part_.none()) return word.size();
  size_t at = word.find(kSpaceMark, 1);
  while (at < word.size() && !ends_part_[static_cast<unsigned char>(word[at - 1])])
    at = word.find(kSpaceMark, at + 1);
  return std::min(at, word.size());
}

}  // namespace graft
