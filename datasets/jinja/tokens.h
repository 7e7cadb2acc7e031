#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace graft::jinja {

struct Token {
  enum class Kind { kText, kWord, kSymbol, kString, kInteger, kFloat, kEnd };

  Kind kind;
  std::string text;  // The marks {{, }}, {% and %} are symbols.
};

// A template as tokens, with white space around tags removed as under trim_blocks and lstrip_blocks.
// Every fault throws InputError.
class TokenStream {
 public:
  explicit TokenStream(std::string_view source);

  const Token& Peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& Take() { return tokens_[std::min(next_++, tokens_.size() - 1)]; }

  // These match a word or a symbol.
  bool Sees(std::string_view text, size_t ahead = 0) const;
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  std::string ExpectName();
  [[noreturn]] void RefuseNext() const;

  // Bounds how deeply the parsers recurse, and so how deeply what they build does.
  class Level {
   public:
    explicit Level(TokenStream& stream);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --stream_.depth_; }

   private:
    TokenStream& stream_;
  };

 private:
  void ScanTag(std::string_view& rest, std::string_view closer);

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace graft::jinja
