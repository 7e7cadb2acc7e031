#include "common/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "common/error.h"

namespace graft {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::ranges::iota(row, size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i + 1] + 1, diagonal + (letter == to[i] ? 0 : 1)});
      diagonal = std::exchange(row[i + 1], best);
    }
  }
  return row.back();
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  return lower;
}

std::string Join(std::span<const std::string> items, std::string_view separator) {
  return fmt::to_string(fmt::join(items, separator));
}

std::string Suggestion(std::string_view word, std::span<const std::string> candidates) {
  std::string suggestion;
  size_t least = std::max<size_t>(3, word.size() / 2 + 1);
  for (const std::string& candidate : candidates) {
    const size_t distance = EditDistance(Lower(word), Lower(candidate));
    if (distance < least) {
      least = distance;
      suggestion = fmt::format(" Did you mean \"{}\"?", candidate);
    }
  }
  return suggestion;
}

std::string Hex(std::span<const unsigned char> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string ByteSize(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.1f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.0f} MB", size / 1e6);
  return fmt::format("{:.0f} kB", std::ceil(size / 1e3));
}

std::string Duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}s", whole);
}

std::string DecodeText(std::string bytes, std::string_view name) {
  return TextDecoder(name).Decode(std::move(bytes), true);
}

std::string TextDecoder::Decode(std::string bytes, bool last) {
  constexpr size_t kCharacterLimitBytes = 4;
  bytes.insert(0, waiting_);
  const size_t end = last ? bytes.size() : bytes.size() - std::min(bytes.size(), kCharacterLimitBytes - 1);
  size_t kept = 0;
  size_t at = end > 0 && !std::exchange(started_, true) && bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  while (at < end) {
    const auto plain =
        std::find_if(&bytes[at], &bytes[end], [](signed char byte) { return byte <= '\r'; }) - &bytes[at];
    std::memmove(&bytes[kept], &bytes[at], plain);
    kept += plain;
    at += plain;
    if (at == end) break;
    int32_t code_point = 0;
    const ssize_t length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(&bytes[at]),
                                            static_cast<ssize_t>(bytes.size() - at), &code_point);
    if (length < 0 || code_point == 0) {
      throw InputError("{}:{}: this is not UTF-8 text{}. Save the file as UTF-8.", name_, line_,
                       length < 0 ? "" : ": it has a NUL byte");
    }
    if (code_point == '\r' || code_point == '\n') {
      at += bytes.compare(at, 2, "\r\n") == 0 ? 2 : 1;
      bytes[kept++] = '\n';
      ++line_;
    } else {
      for (ssize_t i = 0; i < length; ++i) bytes[kept++] = bytes[at++];
    }
  }
  waiting_ = bytes.substr(at);
  bytes.resize(kept);
  return bytes;
}

}  // namespace graft
