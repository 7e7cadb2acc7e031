#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Text as people type it, and as they like to read it.
namespace graft {

std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);  // ASCII letters only.
std::string Join(std::span<const std::string> items, std::string_view separator = ", ");

// The Levenshtein distance, in bytes.
size_t EditDistance(std::string_view from, std::string_view to);

// ` Did you mean "x"?` for the candidate that is a few keystrokes from `word`, or "".
std::string Suggestion(std::string_view word, std::span<const std::string> candidates);

std::string Hex(std::span<const unsigned char> bytes);
bool IsHex(std::string_view text);

std::string ByteSize(uint64_t bytes);  // "1.5 GB"
std::string Duration(double seconds);  // "3m05s"

// Throws InputError, naming `name` and the line, unless `bytes` is UTF-8. Drops a byte-order mark, and
// turns every kind of line end into "\n".
std::string DecodeText(std::string bytes, std::string_view name);

// The same, for bytes that come in pieces.
class TextDecoder {
 public:
  explicit TextDecoder(std::string_view name) : name_(name) {}

  // Unless `bytes` are the `last`, the final few wait for the next call.
  std::string Decode(std::string bytes, bool last);

 private:
  std::string name_, waiting_;
  size_t line_ = 1;
  bool started_ = false;
};

template <typename T>
std::string_view AsBytes(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace graft
