// Gemma 3's text models: Llama with a norm after each sublayer too, and two kinds of layer.

#include <cmath>

#include "engine/models/families.h"

namespace graft {
namespace {

// The config as Llama's would be if all layers were of that kind.
Json ForLayerType(Json config, const char* type, const char* theta_key, double theta) {
  Json rope = ValueOr(ValueOr(config, "rope_parameters", Json::object()), type, Json::object());
  if (type == std::string("full_attention")) rope.update(ValueOr(config, "rope_scaling", Json::object()));
  config["rope_theta"] = ValueOr(config, theta_key, theta);
  config["rope_scaling"] = rope;
  config["hidden_act"] = nullptr;
  return config;
}

}  // namespace

ModelSpec Gemma3Spec(const Json& given) {
  const Json config = WithDefaults(given, {{"vocab_size", 262208},
                                           {"max_position_embeddings", 131072},
                                           {"num_attention_heads", 8},
                                           {"num_key_value_heads", 4},
                                           {"head_dim", 256},
                                           {"sliding_window", 4096},
                                           {"tie_word_embeddings", true}});
  RequireSetting(config, "hidden_activation", {"gelu_pytorch_tanh", "gelu_new"});
  RequireSetting(config, "use_bidirectional_attention", {false});
  RequireSetting(config, "attn_logit_softcapping", {nullptr});
  RequireSetting(config, "final_logit_softcapping", {nullptr});
  const bool bias = ValueOr(config, "attention_bias", false);
  ModelSpec spec = LlamaLikeSpec(ForLayerType(config, "full_attention", "rope_theta", 1e6),
                                 {.qkv_bias = bias, .out_bias = bias, .head_norms = true});
  spec.rotaries.push_back(ParseRotary(ForLayerType(config, "sliding_attention", "rope_local_base_freq", 1e4),
                                      spec.layers[0].shape.head_size));
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.width));

  const auto norm = [&](const std::string& module) {
    return spec.Add(NormSpec{module, spec.width, spec.norms[0].epsilon});
  };
  for (int index = 0; index < std::ssize(spec.layers); ++index) {
    LayerSpec& layer = spec.layers[index];
    layer.attention.output_norm =
        std::exchange(layer.mlp.norm, norm(layer.module + ".pre_feedforward_layernorm"));
    layer.mlp.output_norm = norm(layer.module + ".post_feedforward_layernorm");
    layer.activation.curve = ops::Curve::kGelu;
    layer.shape.scale = 1 / std::sqrt(static_cast<float>(ConfigSize(config, "query_pre_attn_scalar", 256)));
    if (!Slides(config, index, (index + 1) % ConfigSize(config, "sliding_window_pattern", 6) != 0)) continue;
    layer.shape.window = ConfigSize(config, "sliding_window");
    layer.rotary = 1;
  }
  for (NormSpec& each : spec.norms) each.scale_offset = 1;
  return spec;
}

}  // namespace graft
