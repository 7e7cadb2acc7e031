#pragma once

#include <array>
#include <bitset>

#include "datasets/tokenizer/vocabulary.h"

namespace graft {

// BPE (Sennrich et al., 2016): over bytes as in GPT-2, over characters with bytes to fall back on as in
// SentencePiece, or with a mark at each word's end as in GPT-1.
class BytePairs final : public WordModel {
 public:
  // `vocabulary` must outlive it. Throws InputError.
  BytePairs(const Json& model, const Vocabulary& vocabulary, bool byte_level);

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override;
  size_t FirstPart(std::string_view word) const override;

 private:
  struct Merge {
    int32_t rank, id;
  };

  void AddMerge(const std::string& left, const std::string& right, int32_t rank);
  const Merge* FindMerge(int32_t left, int32_t right) const;
  std::vector<int32_t> Symbols(std::string_view word) const;
  template <typename Heap>
  void MergeSymbols(std::vector<int32_t>& ids) const;

  const Vocabulary& vocabulary_;
  bool byte_level_, whole_words_first_, fuses_unknown_;
  std::string word_end_;
  std::optional<int32_t> unknown_;
  std::array<std::optional<int32_t>, 256> fallback_ids_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
  // SentencePiece takes a whole text as one word. The bytes after which a space never merges show its parts.
  std::bitset<256> ends_part_;
};

}  // namespace graft
