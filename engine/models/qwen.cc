#include "engine/models/families.h"

namespace graft {
namespace {

ModelSpec QwenSpec(const Json& given, const LlamaVariant& variant) {
  const Json config = WithDefaults(given, {{"max_position_embeddings", 32768}, {"sliding_window", 4096}});
  ModelSpec spec = LlamaLikeSpec(config, variant);
  const bool has_windows = ValueOr(config, "use_sliding_window", false) && SlidingWindow(config) > 0;
  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    if (!Slides(config, index, has_windows && index >= ValueOr(config, "max_window_layers", 28))) continue;
    if (!has_windows) throw InputError("layer_types has sliding_attention, and use_sliding_window is off");
    spec.layers[index].shape.window = SlidingWindow(config);
  }
  return spec;
}

}  // namespace

ModelSpec Qwen2Spec(const Json& config) { return QwenSpec(config, {.qkv_bias = true}); }

ModelSpec Qwen3Spec(const Json& config) {
  const bool bias = ValueOr(config, "attention_bias", false);
  return QwenSpec(WithDefaults(config, {{"head_dim", 128}}),
                  {.qkv_bias = bias, .out_bias = bias, .head_norms = true});
}

}  // namespace graft
