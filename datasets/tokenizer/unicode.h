#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the tokenizer's steps ask about characters. Texts must be UTF-8.
namespace graft {

bool IsAscii(std::string_view text);
inline bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// Removes the first character from `text`, which must have one, and returns its bytes.
std::string_view TakeCharacter(std::string_view& text);
// -1 unless `text` starts with a character.
int32_t CodePointOf(std::string_view text);
void AppendCodePoint(int32_t code_point, std::string& text);

bool IsWhiteSpace(int32_t code_point);

// NFD and NFC. Both take O(n log n), however many marks follow a letter.
std::string Decomposed(std::string_view text);
std::string Composed(std::string_view text);

// `from` must not be empty.
std::string Replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace graft
