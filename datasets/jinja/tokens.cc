#include "datasets/jinja/tokens.h"

#include <algorithm>
#include <array>

#include "common/error.h"
#include "datasets/tokenizer/unicode.h"

namespace graft::jinja {
namespace {

constexpr std::string_view kBlanks = " \t\n\r\v\f";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWordLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

std::string_view TakeWhile(std::string_view& rest, std::string_view letters) {
  const std::string_view taken = rest.substr(0, rest.find_first_not_of(letters));
  rest.remove_prefix(taken.size());
  return taken;
}

bool Skip(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string TakeString(std::string_view& rest) {
  constexpr std::string_view kEscapes = "ntr\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\\'\"";
  std::string text;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == rest[0]) {
      rest.remove_prefix(at + 1);
      return text;
    }
    if (rest[at] != '\\') {
      text += rest[at];
    } else if (++at < rest.size()) {
      if (!kEscapes.contains(rest[at])) throw InputError("a string has an escape that is not supported");
      text += kMeanings[kEscapes.find(rest[at])];
    }
  }
  throw InputError("a string is not closed");
}

// `digits` have been taken from `rest`, which may go on with a fraction.
Token ScanNumber(std::string_view digits, bool is_index, std::string_view& rest) {
  if (digits.size() > 9) throw InputError("a number has too many digits");
  if (is_index || rest.size() < 2 || rest[0] != '.' || !kDigits.contains(rest[1]))
    return {Token::Kind::kInteger, std::string(digits)};
  rest.remove_prefix(1);
  return {Token::Kind::kFloat, fmt::format("{}.{}", digits, TakeWhile(rest, kDigits))};
}

size_t FindTag(std::string_view rest) {
  for (size_t at = rest.find('{'); at != std::string_view::npos && at + 1 < rest.size();
       at = rest.find('{', at + 1)) {
    if (rest[at + 1] == '{' || rest[at + 1] == '%' || rest[at + 1] == '#') return at;
  }
  return rest.size();
}

}  // namespace

TokenStream::TokenStream(std::string_view source) {
  std::string_view rest = source.substr(0, source.size() - (source.ends_with('\n') ? 1 : 0));
  while (!rest.empty()) {
    const bool starts_line = rest.data() == source.data() || rest.data()[-1] == '\n';
    std::string_view text = rest.substr(0, FindTag(rest));
    const std::string_view opener = rest.substr(text.size(), 2);
    rest.remove_prefix(text.size() + opener.size());
    if (Skip(rest, "-")) {
      text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
    } else if (!Skip(rest, "+") && (opener == "{%" || opener == "{#")) {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && text.find_first_not_of(kBlanks, line) == std::string_view::npos)
        text = text.substr(0, line);
    }
    if (!text.empty()) tokens_.push_back({Token::Kind::kText, std::string(text)});
    if (opener.empty()) break;

    const std::string_view closer = opener == "{{" ? "}}" : opener == "{%" ? "%}" : "#}";
    if (opener == "{#") {
      const size_t end = std::min(rest.find(closer), rest.size());
      rest.remove_prefix(end > 0 && (rest[end - 1] == '-' || rest[end - 1] == '+') ? end - 1 : end);
    } else {
      tokens_.push_back({Token::Kind::kSymbol, std::string(opener)});
      ScanTag(rest, closer);
    }
    const bool strips = Skip(rest, "-");
    const bool keeps = !strips && Skip(rest, "+");
    if (!Skip(rest, closer)) throw InputError("a {} is not closed", opener);
    if (strips) TakeWhile(rest, kBlanks);
    if (!keeps && opener != "{{") Skip(rest, "\n");
  }
  tokens_.push_back({Token::Kind::kEnd, "the end"});
}

// Up to the closer, or to the sign in front of it.
void TokenStream::ScanTag(std::string_view& rest, std::string_view closer) {
  constexpr std::array<std::string_view, 6> kPairs = {"==", "!=", "<=", ">=", "//", "**"};
  int open_braces = 0;
  for (TakeWhile(rest, kBlanks); !rest.empty(); TakeWhile(rest, kBlanks)) {
    if (open_braces == 0 && rest.substr(rest[0] == '-' || rest[0] == '+' ? 1 : 0).starts_with(closer)) break;
    if (rest[0] == '"' || rest[0] == '\'') {
      tokens_.push_back({Token::Kind::kString, TakeString(rest)});
    } else if (const std::string_view digits = TakeWhile(rest, kDigits); !digits.empty()) {
      const bool is_index = tokens_.back().text == ".";  // As in pairs.0.1
      tokens_.push_back(ScanNumber(digits, is_index, rest));
    } else if (const std::string_view word = TakeWhile(rest, kWordLetters); !word.empty()) {
      tokens_.push_back({Token::Kind::kWord, std::string(word)});
    } else {
      std::string_view after_character = rest;
      const std::string_view symbol = std::ranges::contains(kPairs, rest.substr(0, 2))
                                          ? rest.substr(0, 2)
                                          : TakeCharacter(after_character);
      open_braces += symbol == "{" ? 1 : symbol == "}" ? -1 : 0;
      tokens_.push_back({Token::Kind::kSymbol, std::string(symbol)});
      rest.remove_prefix(symbol.size());
    }
  }
  tokens_.push_back({Token::Kind::kSymbol, std::string(closer)});
}

bool TokenStream::Sees(std::string_view text, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Token::Kind::kWord || token.kind == Token::Kind::kSymbol) && token.text == text;
}

bool TokenStream::Accept(std::string_view text) {
  if (!Sees(text)) return false;
  ++next_;
  return true;
}

void TokenStream::Expect(std::string_view text) {
  if (!Accept(text)) RefuseNext();
}

std::string TokenStream::ExpectName() {
  if (Peek().kind != Token::Kind::kWord) RefuseNext();
  return Take().text;
}

void TokenStream::RefuseNext() const {
  throw InputError("\"{:.40}\" before \"{:.40}\" is not in the part of Jinja that is supported", Peek().text,
                   Peek(1).text);
}

TokenStream::Level::Level(TokenStream& stream) : stream_(stream) {
  constexpr int kLevelLimit = 100;
  if (stream.depth_ == kLevelLimit) throw InputError("it is nested more than {} deep", kLevelLimit);
  ++stream.depth_;
}

}  // namespace graft::jinja
