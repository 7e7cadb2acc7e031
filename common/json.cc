#include "common/json.h"

#include <algorithm>
#include <array>

namespace graft {
namespace {

// Copying and printing JSON recurse, so depth is bounded. A parser callback could do it, but makes the
// library's parsing of long arrays quadratic.
void CheckLimits(std::string_view text, std::string_view name, size_t line, size_t key_limit) {
  constexpr size_t kNestingLimit = 64;
  std::array<size_t, kNestingLimit + 1> keys{};
  size_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\n') ++line;
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if ((letter == ']' || letter == '}') && depth > 0) keys[depth--] = 0;
    if ((letter == '[' || letter == '{') && ++depth > kNestingLimit) {
      throw InputError("{}:{}: JSON is nested more than {} deep", name, line, kNestingLimit);
    }
    if (letter == ':' && ++keys[depth] > key_limit)
      throw InputError("{}:{}: an object has more than {} keys", name, line, key_limit);
  }
}

template <typename Parsed>
Parsed Parse(std::string_view text, std::string_view name, size_t first_line, size_t key_limit) {
  CheckLimits(text, name, first_line, key_limit);
  try {
    return Parsed::parse(text);
  } catch (const Json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte - 1);
    const std::string_view cause = error.what();
    throw InputError("{}:{}: this is not valid JSON: {}", name, first_line + std::ranges::count(before, '\n'),
                     cause.substr(cause.find(": ") + 2, 200));
  } catch (const Json::out_of_range&) {
    throw InputError("{}:{}: a number is too large for JSON", name, first_line);
  }
}

}  // namespace

Json ParseJson(std::string_view text, std::string_view name, size_t first_line) {
  return Parse<Json>(text, name, first_line, SIZE_MAX);
}

OrderedJson ParseOrderedJson(std::string_view text, std::string_view name, size_t first_line) {
  return Parse<OrderedJson>(text, name, first_line, 10'000);
}

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace graft
