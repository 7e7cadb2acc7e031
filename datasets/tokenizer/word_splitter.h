#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"
#include "datasets/tokenizer/pattern.h"

namespace graft {

// What comes before a stretch of text.
enum class Follows { kNothing, kAddedToken, kText };

// The `pre_tokenizer` of tokenizer.json. Everything throws InputError.
class WordSplitter {
 public:
  explicit WordSplitter(const Json& file);

  // The words of `text`, which they point into, and which is first given its prefix and its marks for spaces.
  std::vector<std::string_view> Split(std::string& text, Follows follows) const;

  // Whether the vocabulary spells bytes, rather than characters.
  bool byte_level() const { return byte_level_; }

 private:
  void ReadStep(const std::string& type, const Json& step);

  std::vector<Pattern> patterns_;
  std::string space_ = " ";
  bool spaces_start_ = false;  // Puts a space in front of a text that has none.
  bool spaces_after_tokens_ = false;
  bool byte_level_ = false;
};

}  // namespace graft
