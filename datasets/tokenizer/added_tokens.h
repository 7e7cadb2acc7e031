#pragma once

#include <absl/container/flat_hash_map.h>

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace graft {

struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool strips_left = false;  // Of white space.
  bool strips_right = false;
};

// Tokens such as <|endoftext|>, which are cut out of a text before anything else sees it.
class AddedTokens {
 public:
  // Throws InputError if it is too long.
  void Add(const AddedToken& token);

  // Calls on_text(std::string_view) and on_token(id) in order. The leftmost, then longest, token wins.
  template <typename OnText, typename OnToken>
  void Split(std::string_view text, OnText on_text, OnToken on_token) const {
    while (!text.empty()) {
      const Found found = Find(text);
      if (found.begin > 0) on_text(text.substr(0, found.begin));
      if (found.token != nullptr) on_token(found.token->id);
      text.remove_prefix(found.end);
    }
  }

 private:
  struct Found {
    const AddedToken* token;  // Null, with both bounds at the end, if there is none.
    size_t begin, end;
  };

  Found Find(std::string_view text) const;
  const AddedToken* LongestAtStartOf(std::string_view text) const;

  // A trie, since Gemma has thousands of tokens that start alike. Node 0 is its root.
  absl::flat_hash_map<std::pair<size_t, char>, size_t> children_;
  absl::flat_hash_map<size_t, AddedToken> token_at_node_;
  std::bitset<256> first_bytes_;
};

}  // namespace graft
