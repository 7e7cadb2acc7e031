#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/json.h"

// What tokenizer_config.json says about tokens, read as transformers reads it.
namespace graft {

// The name and the text of each named token, such as {"bos_token", "<s>"}. Chat templates see them as
// variables.
std::vector<std::pair<std::string, std::string>> ListNamedTokens(const Json& settings);

// Rewrites `file`, a parsed tokenizer.json, with the added tokens and the prefix-space options of `settings`.
// `config` is config.json.
void ApplyTokenizerSettings(const Json& settings, const Json& config, Json& file);

}  // namespace graft
