#pragma once

#include "datasets/tokenizer/vocabulary.h"

namespace graft {

// BERT's WordPiece (Devlin et al., 2019): the longest token that fits, again and again. A word that cannot be
// covered, or is too long, is one unknown token.
class WordPieces final : public WordModel {
 public:
  // `vocabulary` must outlive it. Throws InputError.
  WordPieces(const Json& model, const Vocabulary& vocabulary);

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override;

 private:
  bool Cover(std::string_view word, std::vector<int32_t>& ids) const;

  const Vocabulary& vocabulary_;
  std::string inner_prefix_;
  int32_t unknown_;
  int64_t character_limit_;
};

}  // namespace graft
