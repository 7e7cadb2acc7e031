#include "datasets/tokenizer/decoder.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "datasets/tokenizer/stage.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// What WordPiece's `cleanup` joins to the word before.
bool Clings(std::string_view text) {
  constexpr std::array kStarts = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return text.starts_with(start); });
}

void DecodeFallback(std::string& text) {
  unsigned char byte = 0;
  if (text.size() != 6 || !text.starts_with("<0x")) return;
  std::from_chars(&text[3], &text[5], byte, 16);
  if (text == FallbackSpelling(byte)) text.assign(1, static_cast<char>(byte));
}

}  // namespace

TokenDecoder::TokenDecoder(const Json& file, const Vocabulary& vocabulary, bool byte_level) {
  int32_t highest = -1;
  for (const auto& [spelling, id] : vocabulary.ids()) highest = std::max(highest, id);
  pieces_.resize(highest + 1);
  for (const auto& [spelling, id] : vocabulary.ids())
    pieces_[id].text = byte_level ? SpelledBytes(spelling) : spelling;
  if (byte_level) return;
  ForEachStep(file, "decoder", "decoders",
              [&](const std::string& type, const Json& step) { ReadStep(type, step); });
}

void TokenDecoder::ReadStep(const std::string& type, const Json& step) {
  if (type == "Metaspace" || (type == "Replace" && step.at("content") == " ")) {
    const std::string mark =
        type == "Metaspace" ? MarkAt(step, "replacement") : MarkAt(step.at("pattern"), "String");
    for (Piece& piece : pieces_) piece.text = Replaced(piece.text, mark, " ");
  } else if (type == "ByteFallback") {
    for (Piece& piece : pieces_) DecodeFallback(piece.text);
  } else if (type == "BPEDecoder") {
    const std::string suffix = MarkAt(step, "suffix");
    for (Piece& piece : pieces_) {
      piece.space_after = piece.text.ends_with(suffix);
      if (piece.space_after) piece.text.resize(piece.text.size() - suffix.size());
    }
  } else if (type == "WordPiece") {
    const std::string prefix = MarkAt(step, "prefix");
    const bool cleans = ValueOr(step, "cleanup", true);
    spaces_words_ = true;
    for (Piece& piece : pieces_) {
      piece.space_before = !piece.text.starts_with(prefix) && !(cleans && Clings(piece.text));
      if (piece.text.starts_with(prefix)) piece.text.erase(0, prefix.size());
    }
  } else if (type != "Fuse" && !(type == "Strip" && step.at("content") == " " && step.at("stop") == 0)) {
    throw InputError("the decoder {:.200} is not supported", Dump(step));
  }
}

void TokenDecoder::Add(int32_t id, const std::string& text) {
  if (id >= std::ssize(pieces_)) pieces_.resize(id + 1);
  pieces_[id] = {text, spaces_words_};
}

const TokenDecoder::Piece& TokenDecoder::PieceOf(int32_t id) const {
  static const Piece kNothing;  // A model may have spare rows.
  return id < std::ssize(pieces_) ? pieces_[id] : kNothing;
}

std::string TokenDecoder::Decode(std::span<const int32_t> ids, std::optional<int32_t> after) const {
  std::string text;
  for (const int32_t id : ids) {
    if (after && (PieceOf(*after).space_after || PieceOf(id).space_before)) text += ' ';
    text += PieceOf(id).text;
    after = id;
  }
  return text;
}

}  // namespace graft
