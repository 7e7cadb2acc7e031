#include "datasets/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace graft {
namespace {

// utf8proc_map would do, but it puts marks in order with a bubble sort.
std::string NormalForm(std::string_view text, bool composed) {
  std::vector<int32_t> points;
  points.reserve(text.size());
  while (!text.empty()) {
    std::array<int32_t, 4> parts{};
    const auto count = utf8proc_decompose_char(CodePointOf(TakeCharacter(text)), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + std::clamp<ssize_t>(count, 0, parts.size()));
  }
  const auto order = [](int32_t point) { return utf8proc_get_property(point)->combining_class; };
  for (auto marks = points.begin(), end = marks; marks != points.end(); marks = end) {
    end = std::find_if(marks + 1, points.end(), [&](int32_t point) { return order(point) == 0; });
    if (end - marks > 2 || order(*marks) != 0) std::ranges::stable_sort(marks, end, {}, order);
  }
  if (composed) {
    points.resize(
        utf8proc_normalize_utf32(points.data(), std::ssize(points),
                                 static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE)));
  }
  std::string normal;
  for (const int32_t point : points) AppendCodePoint(point, normal);
  return normal;
}

}  // namespace

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

std::string_view TakeCharacter(std::string_view& text) {
  const std::string_view character(text.begin(), std::find_if(text.begin() + 1, text.end(), StartsCharacter));
  text.remove_prefix(character.size());
  return character;
}

int32_t CodePointOf(std::string_view text) {
  int32_t code_point = -1;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code_point);
  return code_point;
}

void AppendCodePoint(int32_t code_point, std::string& text) {
  std::array<char, 4> bytes{};
  text.append(bytes.data(), utf8proc_encode_char(code_point, reinterpret_cast<uint8_t*>(bytes.data())));
}

bool IsWhiteSpace(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return (code_point >= '\t' && code_point <= '\r') || code_point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string Decomposed(std::string_view text) {
  return IsAscii(text) ? std::string(text) : NormalForm(text, false);
}

std::string Composed(std::string_view text) {
  return IsAscii(text) ? std::string(text) : NormalForm(text, true);
}

std::string Replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  result.append(text);
  return result;
}

}  // namespace graft
