#pragma once

#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace graft {

// A regular expression from tokenizer.json that cuts text, with the meaning that Hugging Face's engine gives
// it. Any thread may use it. Everything throws InputError.
class Pattern {
 public:
  enum class Matches { kArePieces, kAreTheOnlyPieces, kStartPieces, kEndPieces };

  Pattern(std::string_view expression, Matches matches);
  static Pattern Literal(std::string_view text, Matches matches);

  // Appends the pieces of `text`, which must be UTF-8.
  void Split(std::string_view text, std::vector<std::string_view>& pieces) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  Matches matches_;
  bool compiled_ = false;
};

}  // namespace graft
