#include "engine/models/families.h"

#include <cmath>
#include <map>

#include "common/text.h"

namespace graft {

int ConfigSize(const Json& config, const char* key, int fallback, int limit) {
  const auto size = ValueOr<int64_t>(config, key, fallback);
  if (size < 1 || size > limit) throw InputError("{} must be a number between 1 and {}", key, limit);
  return static_cast<int>(size);
}

void RequireSetting(const Json& config, const char* key, const std::vector<Json>& supported) {
  const Json value = ValueOr(config, key, supported[0]);
  if (!std::ranges::contains(supported, value)) {
    throw InputError("{} is {}, and graft supports only {}", key, Dump(value), Dump(supported));
  }
}

ops::AttentionShape EvenHeads(int width, int heads) {
  if (width % heads != 0)
    throw InputError("the number of heads, {}, must divide the width, {}", heads, width);
  const int size = width / heads;
  return {.heads = heads,
          .key_heads = heads,
          .head_size = size,
          .scale = 1 / std::sqrt(static_cast<float>(size))};
}

int SlidingWindow(const Json& config) {
  return ValueOr(config, "sliding_window", Json()).is_null() ? 0 : ConfigSize(config, "sliding_window");
}

bool Slides(const Json& config, int layer, bool usually) {
  const Json types = ValueOr(config, "layer_types", Json());
  if (types.is_null()) return usually;
  if (types.at(layer) != "full_attention" && types[layer] != "sliding_attention")
    throw InputError("the layer type {} is not supported", Dump(types[layer]));
  return types[layer] == "sliding_attention";
}

Json WithDefaults(const Json& config, Json defaults) {
  defaults.update(config);
  return defaults;
}

namespace {

bool IsSavedInNf4(const Json& config) {
  const Json quantized = ValueOr(config, "quantization_config", Json());
  if (quantized.is_null()) return false;
  if (ValueOr(quantized, "load_in_4bit", false) && ValueOr(quantized, "bnb_4bit_quant_type", Json()) == "nf4")
    return true;
  throw InputError(
      "these weights are already quantized, and not in bitsandbytes' NF4. Use the 16-bit model: graft "
      "quantizes it as it loads.");
}

}  // namespace

ModelSpec ParseModelSpec(const std::string& config_json) {
  static const std::map<std::string, ModelSpec (*)(const Json&)> kFamilies = {
      {"bert", BertSpec},       {"gemma3_text", Gemma3Spec}, {"gpt2", Gpt2Spec}, {"llama", LlamaSpec},
      {"mistral", MistralSpec}, {"openai-gpt", Gpt1Spec},    {"phi3", Phi3Spec}, {"qwen2", Qwen2Spec},
      {"qwen3", Qwen3Spec},     {"roberta", RobertaSpec}};
  const Json config = ParseJson(config_json, "config.json");
  return ReadingJson("config.json", [&] {
    const auto type = ValueOr<std::string>(config, "model_type", "");
    if (!kFamilies.contains(type)) {
      std::vector<std::string> names;
      names.reserve(kFamilies.size());
      for (const auto& family : kFamilies) names.push_back(family.first);
      throw InputError("model_type \"{}\" is not supported. The supported types: {}.", type, Join(names));
    }
    ModelSpec spec = kFamilies.at(type)(config);
    spec.family = type;
    spec.saved_in_nf4 = IsSavedInNf4(config);
    return spec;
  });
}

}  // namespace graft
