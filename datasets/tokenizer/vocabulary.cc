#include "datasets/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>

#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

constexpr std::array<int32_t, 256> kCodePointOfByte = [] {
  std::array<int32_t, 256> points{};
  for (int byte = 0, spare = 256; byte < 256; ++byte)
    points[byte] = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
  return points;
}();

}  // namespace

int32_t CheckedTokenId(const Json& id) {
  constexpr int32_t kIdLimit = 1 << 22;
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kIdLimit)
    throw InputError("the token id {:.40} is not a whole number below {}", Dump(id), kIdLimit);
  return id;
}

Vocabulary::Vocabulary(const Json& model) {
  const auto& tokens = model.at("vocab").get_ref<const Json::object_t&>();
  ids_.reserve(tokens.size());
  for (const auto& [spelling, id] : tokens) ids_.emplace(spelling, CheckedTokenId(id));
}

std::optional<int32_t> Vocabulary::Find(std::string_view spelling) const {
  const auto found = ids_.find(absl::string_view(spelling.data(), spelling.size()));
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

int32_t Vocabulary::Require(std::string_view spelling) const {
  if (const std::optional<int32_t> id = Find(spelling)) return *id;
  throw InputError("\"{:.80}\" is not in the vocabulary", spelling);
}

std::string SpellBytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) AppendCodePoint(kCodePointOfByte[byte], spelling);
  return spelling;
}

std::string SpelledBytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const int32_t point = CodePointOf(TakeCharacter(rest));
    const auto byte = point > 0x20 && point < 0x7f
                          ? point
                          : std::ranges::find(kCodePointOfByte, point) - kCodePointOfByte.begin();
    if (byte == 256) return std::string(spelling);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string FallbackSpelling(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

}  // namespace graft
