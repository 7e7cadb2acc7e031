#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

// tokenizer.json, giving the ids that Hugging Face's `tokenizers` gives. A step that is not understood is an
// InputError, never a guess. It remembers words, so only one thread at a time may use it. A copy shares the
// tables, and is cheap.
class Tokenizer {
 public:
  Tokenizer(std::string_view tokenizer_json, std::string_view tokenizer_config_json,
            std::string_view config_json);
  Tokenizer(const Tokenizer& other);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // The ids of a text that starts a sequence, after the tokenizer's own start token if it has one. No end or
  // closing token is added. Texts must be UTF-8.
  std::vector<int32_t> Encode(std::string_view text);
  // The same with no start token added, for the output of a chat template.
  std::vector<int32_t> EncodeVerbatim(std::string_view text);
  // Appends the ids of a text that goes on from earlier ids: no start token, and no space put in front.
  void Continue(std::string_view text, std::vector<int32_t>& ids);

  // Special tokens are spelled out. The result may start or end in part of a character. Give the id that
  // `ids` come `after`, if any, to get the space between two words that WordPiece and GPT-1 leave unsaid.
  std::string Decode(std::span<const int32_t> ids, std::optional<int32_t> after = std::nullopt) const;

  // `text`, marked so that the special tokens which it spells are encoded as the letters that they are.
  std::string Defuse(std::string_view text) const;
  std::optional<int32_t> FirstSpecialToken(std::string_view text) const;

  struct TrailingToken {
    int32_t id;
    size_t offset;  // In bytes.
  };
  // The end token that `text` spells at its end, with at most white space after it.
  std::optional<TrailingToken> FindTrailingEndToken(std::string_view text) const;

  std::span<const int32_t> start_tokens() const;
  // Whether the tokenizer itself closes every sequence with end_token(), as BERT's does with [SEP].
  bool closes_sequences() const;
  // The closing token, or else tokenizer_config.json's end token, or config.json's, or GPT-1's line break.
  int32_t end_token() const;
  // end_token(), and then every other end token that those files or generation_config.json name.
  std::span<const int32_t> end_tokens() const;
  bool IsEndToken(int32_t id) const;
  // tokenizer_config.json's, or else the added token [MASK] or <mask>.
  std::optional<int32_t> mask_token() const;
  // tokenizer_config.json, as in BaseTexts.
  const std::string& settings() const;

 private:
  struct Tables;
  class KnownWords;

  void EncodeText(std::string_view text, bool continues, std::vector<int32_t>& ids);

  std::shared_ptr<const Tables> tables_;
  std::unique_ptr<KnownWords> known_words_;
};

}  // namespace graft
