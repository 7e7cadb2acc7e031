#include "datasets/tokenizer/settings.h"

#include <algorithm>
#include <array>
#include <map>

#include "datasets/tokenizer/vocabulary.h"

namespace graft {
namespace {

// A token is its text, or an object with the text under "content".
bool IsToken(const Json& value) {
  return value.is_string() || (value.is_object() && value.contains("content"));
}
std::string GetTokenText(const Json& token) { return token.is_object() ? token.at("content") : token; }

// The `added_tokens` of tokenizer.json, indexed by text.
class AddedTokenList {
 public:
  explicit AddedTokenList(Json& file)
      : vocabulary_(file.at("model").at("vocab")), tokens_(file["added_tokens"]) {
    next_id_ = static_cast<int32_t>(vocabulary_.size());
    for (size_t index = 0; index < tokens_.size(); ++index) {
      indices_[tokens_.at(index).at("content")] = index;
      next_id_ = std::max(next_id_, CheckedTokenId(tokens_[index].at("id")) + 1);
    }
  }

  bool Contains(const std::string& text) const { return indices_.contains(text); }
  bool IsInVocabulary(const std::string& text) const { return vocabulary_.contains(text); }

  // A token that the file already has keeps its id. Any other token gets the next free id.
  void InsertOrUpdate(const Json& token) {
    const std::string text = token.at("content");
    const auto [entry, is_new] = indices_.try_emplace(text, tokens_.size());
    if (is_new) {
      const int32_t id = IsInVocabulary(text) ? CheckedTokenId(vocabulary_.at(text)) : next_id_++;
      tokens_.push_back({{"id", static_cast<uint32_t>(id)}});
    }
    tokens_[entry->second].update(token);
  }

 private:
  const Json& vocabulary_;
  Json& tokens_;
  std::map<std::string, size_t> indices_;
  int32_t next_id_;
};

void AddTokens(const Json& settings, Json& file) {
  AddedTokenList added(file);
  const Json decoder = ValueOr(settings, "added_tokens_decoder", Json::object());
  std::map<int32_t, Json> by_id;
  for (const auto& item : decoder.items())
    by_id[CheckedTokenId(ParseJson(item.key(), "added_tokens_decoder"))] = item.value();
  for (const auto& [id, token] : by_id) added.InsertOrUpdate(token);

  const auto add_special = [&](const std::string& text) {
    if (!text.empty() && !added.Contains(text)) added.InsertOrUpdate({{"content", text}, {"special", true}});
  };
  for (const auto& [name, text] : ListNamedTokens(settings)) {
    // An end token with no embedding is reported by the caller.
    if (name != "eos_token" || added.IsInVocabulary(text)) add_special(text);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : ValueOr(settings, key, Json::array())) add_special(GetTokenText(token));
  }
}

// These classes of transformers build some stages from the settings, whatever tokenizer.json has.
void ApplyClassOptions(const Json& settings, const Json& config, Json& file) {
  const auto class_name = ValueOr<std::string>(settings, "tokenizer_class", "");
  const bool is_llama = class_name.starts_with("LlamaTokenizer") &&
                        ValueOr<std::string>(config, "model_type", "") == "llama" &&
                        ValueOr(file.at("model"), "byte_fallback", false);
  if (is_llama) {
    const char* scheme = ValueOr(settings, "legacy", false) ? "always" : "first";
    file["normalizer"] = nullptr;
    file["pre_tokenizer"] = {
        {"type", "Metaspace"},
        {"replacement", "▁"},
        {"prepend_scheme", ValueOr(settings, "add_prefix_space", true) ? scheme : "never"},
        {"split", false}};
  }
  const auto override_option = [&](const char* stage, const char* type, const char* option, const char* key) {
    const Json value = ValueOr(settings, key, Json());
    if (value.is_boolean() && ValueOr<std::string>(file[stage], "type", "") == type)
      file[stage][option] = value;
  };
  if (class_name.starts_with("GPT2Tokenizer") || class_name.starts_with("RobertaTokenizer"))
    override_option("pre_tokenizer", "ByteLevel", "add_prefix_space", "add_prefix_space");
  if (class_name.starts_with("BertTokenizer"))
    override_option("normalizer", "BertNormalizer", "lowercase", "do_lower_case");
}

}  // namespace

std::vector<std::pair<std::string, std::string>> ListNamedTokens(const Json& settings) {
  // First, and in this order, because the order decides the ids of tokens that are not in the vocabulary.
  constexpr std::array<std::string_view, 7> kStandardNames = {
      "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};
  std::vector<std::pair<std::string, std::string>> tokens;
  for (const auto& item : settings.items()) {
    if (item.key().ends_with("_token") && IsToken(item.value()))
      tokens.emplace_back(item.key(), GetTokenText(item.value()));
  }
  std::ranges::stable_sort(tokens, {},
                           [&](const auto& token) { return std::ranges::find(kStandardNames, token.first); });
  for (const char* key : {"extra_special_tokens", "model_specific_special_tokens"}) {
    const Json named = ValueOr(settings, key, Json());
    if (!named.is_object()) continue;
    for (const auto& item : named.items()) tokens.emplace_back(item.key(), GetTokenText(item.value()));
  }
  return tokens;
}

void ApplyTokenizerSettings(const Json& settings, const Json& config, Json& file) {
  AddTokens(settings, file);
  ApplyClassOptions(settings, config, file);
}

}  // namespace graft
