#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "datasets/tokenizer/vocabulary.h"

namespace graft {

// The `decoder` of tokenizer.json, as a table, so that decoding token by token gives the same text. A space
// that a token spells is never stripped: the ids may go on from a prompt.
class TokenDecoder {
 public:
  // Throws InputError.
  TokenDecoder(const Json& file, const Vocabulary& vocabulary, bool byte_level);

  // Makes `id` a word that is written as `text`.
  void Add(int32_t id, const std::string& text);

  std::string Decode(std::span<const int32_t> ids, std::optional<int32_t> after) const;

 private:
  // A space goes between two pieces if either asks for it.
  struct Piece {
    std::string text;
    bool space_before = false;
    bool space_after = false;
  };

  void ReadStep(const std::string& type, const Json& step);
  const Piece& PieceOf(int32_t id) const;

  std::vector<Piece> pieces_;
  bool spaces_words_ = false;
};

}  // namespace graft
