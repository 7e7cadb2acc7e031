#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"

namespace graft {

// Throws InputError unless `id` could be a token's.
int32_t CheckedTokenId(const Json& id);

// The tokens of the `model` of tokenizer.json, as the file spells them.
class Vocabulary {
 public:
  explicit Vocabulary(const Json& model);

  std::optional<int32_t> Find(std::string_view spelling) const;
  // Throws InputError if there is none.
  int32_t Require(std::string_view spelling) const;

  const absl::flat_hash_map<std::string, int32_t>& ids() const { return ids_; }

 private:
  absl::flat_hash_map<std::string, int32_t> ids_;
};

// A byte-level vocabulary spells a printable byte as the same code point, and the others as U+0100 and up.
std::string SpellBytes(std::string_view bytes);
// A spelling that is not in that alphabet stands for itself.
std::string SpelledBytes(std::string_view spelling);

// "<0x0A>", which stands for a byte of a character that has no token.
std::string FallbackSpelling(unsigned char byte);

// Turns a word into tokens. Any thread may call it.
class WordModel {
 public:
  virtual ~WordModel() = default;

  // Appends the ids of `word`, in O(n log n) for n bytes.
  virtual void Encode(std::string_view word, std::vector<int32_t>& ids) const = 0;

  // The length of a start of `word` that no token reaches past. Short parts recur, so their ids can be kept.
  virtual size_t FirstPart(std::string_view word) const { return word.size(); }
};

}  // namespace graft
