#include "datasets/tokenizer/word_pieces.h"

#include <algorithm>

#include "datasets/tokenizer/stage.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {

WordPieces::WordPieces(const Json& model, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      inner_prefix_(MarkAt(model, "continuing_subword_prefix", 0)),
      unknown_(vocabulary.Require(model.at("unk_token").get<std::string>())) {
  constexpr int kWordLimit = 1000;  // The work for a word is cubic.
  const Json& limit = model.at("max_input_chars_per_word");
  if (!limit.is_number_unsigned() || limit.get<uint64_t>() > kWordLimit)
    throw InputError("max_input_chars_per_word must be a whole number up to {}", kWordLimit);
  character_limit_ = limit;
}

bool WordPieces::Cover(std::string_view word, std::vector<int32_t>& ids) const {
  for (std::string_view prefix; !word.empty(); prefix = inner_prefix_) {
    std::string piece = std::string(prefix).append(word);
    std::optional<int32_t> id;
    while (piece.size() > prefix.size() && !(id = vocabulary_.Find(piece))) piece.pop_back();
    if (!id) return false;
    ids.push_back(*id);
    word.remove_prefix(piece.size() - prefix.size());
  }
  return true;
}

void WordPieces::Encode(std::string_view word, std::vector<int32_t>& ids) const {
  const size_t before = ids.size();
  if (std::ranges::count_if(word, StartsCharacter) <= character_limit_ && Cover(word, ids)) return;
  ids.resize(before);
  ids.push_back(unknown_);
}

}  // namespace graft
