#pragma once

#include <string>
#include <vector>

#include "common/json.h"
#include "engine/models/model_spec.h"

// A family maps config.json onto a ModelSpec. It must refuse every setting that transformers' class for the
// family obeys and that the spec cannot express. Missing keys take that class's defaults.
namespace graft {

ModelSpec BertSpec(const Json& config);
ModelSpec Gemma3Spec(const Json& given);
ModelSpec Gpt1Spec(const Json& config);
ModelSpec Gpt2Spec(const Json& config);
ModelSpec LlamaSpec(const Json& config);
ModelSpec MistralSpec(const Json& given);
ModelSpec Phi3Spec(const Json& given);
ModelSpec Qwen2Spec(const Json& config);
ModelSpec Qwen3Spec(const Json& config);
ModelSpec RobertaSpec(const Json& config);

// How a family departs from Llama.
struct LlamaVariant {
  bool qkv_bias = false;
  bool out_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
};
ModelSpec LlamaLikeSpec(const Json& config, const LlamaVariant& variant);

RotarySpec ParseRotary(const Json& config, int head_size);
// Each head has its own keys, and an equal share of the width.
ops::AttentionShape EvenHeads(int width, int heads);
// 0 if the config has none.
int SlidingWindow(const Json& config);
// Whether a layer has the sliding window. `usually` holds unless the config lists its layers' types.
bool Slides(const Json& config, int layer, bool usually);

// `config`, with `defaults` for the keys that it lacks. A key that is null stays null.
Json WithDefaults(const Json& config, Json defaults);

// A positive size from the config. With a `fallback` of 0 the key is required.
int ConfigSize(const Json& config, const char* key, int fallback = 0, int limit = 1 << 22);
inline constexpr int kLayerLimit = 1024;

// Throws InputError unless `key` is missing, null or one of `supported`.
void RequireSetting(const Json& config, const char* key, const std::vector<Json>& supported);

}  // namespace graft
