#include "engine/models/families.h"

namespace graft {

ModelSpec Phi3Spec(const Json& given) {
  const Json config = WithDefaults(given, {{"max_position_embeddings", 4096},
                                           {"original_max_position_embeddings", 4096},
                                           {"rms_norm_eps", 1e-5}});
  ModelSpec spec = LlamaLikeSpec(config, {});
  for (LayerSpec& layer : spec.layers) {
    layer.shape.window = SlidingWindow(config);
    for (const auto& [index, name] : {std::pair(layer.attention.in, ".self_attn.qkv_proj"),
                                      std::pair(layer.mlp.in, ".mlp.gate_up_proj")}) {
      LinearSpec& linear = spec.linears[index];
      linear.parts = {{layer.module + name, linear.outputs()}};
    }
  }
  return spec;
}

}  // namespace graft
