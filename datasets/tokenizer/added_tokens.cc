#include "datasets/tokenizer/added_tokens.h"

#include <algorithm>

#include "common/error.h"
#include "datasets/tokenizer/unicode.h"

namespace graft {
namespace {

// The length of the white-space character at the start of `text`, or 0.
size_t SpaceLength(std::string_view text) {
  return IsWhiteSpace(CodePointOf(text)) ? TakeCharacter(text).size() : 0;
}

size_t SpaceLengthBefore(std::string_view text, size_t end) {
  for (size_t length = 1; length <= std::min<size_t>(3, end); ++length) {
    if (SpaceLength(text.substr(end - length, length)) == length) return length;
  }
  return 0;
}

}  // namespace

void AddedTokens::Add(const AddedToken& token) {
  constexpr size_t kTokenLimitBytes = 1000;
  if (token.text.size() > kTokenLimitBytes)
    throw InputError("an added token is longer than {} bytes", kTokenLimitBytes);
  if (token.text.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(token.text[0]));
  size_t node = 0;
  for (const char byte : token.text)
    node = children_.try_emplace({node, byte}, children_.size() + 1).first->second;
  token_at_node_.try_emplace(node, token);
}

const AddedToken* AddedTokens::LongestAtStartOf(std::string_view text) const {
  const AddedToken* longest = nullptr;
  size_t node = 0;
  for (const char byte : text) {
    const auto child = children_.find({node, byte});
    if (child == children_.end()) break;
    node = child->second;
    if (const auto token = token_at_node_.find(node); token != token_at_node_.end()) longest = &token->second;
  }
  return longest;
}

AddedTokens::Found AddedTokens::Find(std::string_view text) const {
  for (size_t at = 0; !children_.empty() && at < text.size(); ++at) {
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const AddedToken* token = LongestAtStartOf(text.substr(at));
    if (token == nullptr) continue;
    Found found{token, at, at + token->text.size()};
    while (const size_t space = token->strips_left ? SpaceLengthBefore(text, found.begin) : 0)
      found.begin -= space;
    while (const size_t space = token->strips_right ? SpaceLength(text.substr(found.end)) : 0)
      found.end += space;
    return found;
  }
  return {nullptr, text.size(), text.size()};
}

}  // namespace graft
