#include "datasets/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "common/error.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// PCRE2's \s also takes U+180E, which Unicode no longer counts as white space.
std::string WithUnicodeSpaces(std::string_view expression) {
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  for (size_t at = 0; at < expression.size(); ++at) {
    const std::string_view item = expression.substr(at, expression[at] == '\\' ? 2 : 1);
    at += item.size() - 1;
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == "\\s") {
      result += in_class ? spaces : "[" + spaces + "]";
    } else if (item == "\\S" && !in_class) {
      result += "[^" + spaces + "]";
    } else {
      result += item;
    }
  }
  return result;
}

std::string Pcre2Message(int code) {
  std::array<char, 256> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

}  // namespace

Pattern::Pattern(std::string_view expression, Matches matches) : matches_(matches) {
  const std::string source = WithUnicodeSpaces(expression);
  int failure = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &failure, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw InputError("cannot use the pattern {:.200}: {}", expression, Pcre2Message(failure));
  size_t machine_code_bytes = 0;  // With none, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  pcre2_pattern_info(code_.get(), PCRE2_INFO_JITSIZE, &machine_code_bytes);
  compiled_ = machine_code_bytes > 0;
}

Pattern Pattern::Literal(std::string_view text, Matches matches) {
  return {"\\Q" + Replaced(text, "\\E", R"(\E\\E\Q)"), matches};
}

void Pattern::Split(std::string_view text, std::vector<std::string_view>& pieces) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> kMatch(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(kMatch.get());
  const auto match = compiled_ ? pcre2_jit_match : pcre2_match;
  size_t start = 0;  // Of the piece in hand.
  const auto cut = [&](size_t end, bool keep) {
    if (keep && end > start) pieces.push_back(text.substr(start, end - start));
    start = end;
  };
  for (size_t at = 0; at < text.size(); at = bounds[1]) {
    const int result = match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                             PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, kMatch.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) throw InputError("the tokenizer's pattern failed on this text: {}", Pcre2Message(result));
    if (bounds[0] < at || bounds[1] <= bounds[0]) throw InputError("the tokenizer's pattern goes backwards");
    if (matches_ != Matches::kEndPieces) cut(bounds[0], matches_ != Matches::kAreTheOnlyPieces);
    if (matches_ != Matches::kStartPieces) cut(bounds[1], true);
  }
  cut(text.size(), matches_ != Matches::kAreTheOnlyPieces);
}

}  // namespace graft
