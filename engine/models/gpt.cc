// GPT-1 (Radford et al., 2018) and GPT-2, which moved the norms to the front of each sublayer.

#include "engine/models/families.h"

namespace graft {
namespace {

int AddGptNorm(const Json& config, const std::string& module, ModelSpec& spec) {
  return spec.Add(NormSpec{module, spec.width, ValueOr(config, "layer_norm_epsilon", 1e-5F), true});
}

ModelSpec WithGptLayers(ModelSpec spec, const Json& config, int inner) {
  spec.head = ValueOr(config, "tie_word_embeddings", true) ? "" : "lm_head";
  const auto linear = [&](const std::string& module, int inputs, int outputs) {
    return spec.Add(
        LinearSpec{.inputs = inputs, .parts = {{module, outputs}}, .has_bias = true, .transposed = true});
  };
  for (int index = 0; index < ConfigSize(config, "n_layer", 12, kLayerLimit); ++index) {
    const std::string layer = fmt::format("transformer.h.{}", index);
    spec.layers.push_back({
        .module = layer,
        .attention = {.norm = AddGptNorm(config, layer + ".ln_1", spec),
                      .in = linear(layer + ".attn.c_attn", spec.width, 3 * spec.width),
                      .out = linear(layer + ".attn.c_proj", spec.width, spec.width)},
        .shape = EvenHeads(spec.width, ConfigSize(config, "n_head", 12)),
        .mlp = {.norm = AddGptNorm(config, layer + ".ln_2", spec),
                .in = linear(layer + ".mlp.c_fc", spec.width, inner),
                .out = linear(layer + ".mlp.c_proj", inner, spec.width)},
        .activation = {ops::Curve::kGelu},
    });
  }
  return spec;
}

}  // namespace

ModelSpec Gpt1Spec(const Json& config) {
  RequireSetting(config, "afn", {"gelu"});  // Which here means the tanh form.
  const ModelSpec spec{.vocabulary = ConfigSize(config, "vocab_size", 40478),
                       .width = ConfigSize(config, "n_embd", 768),
                       .context = ConfigSize(config, "n_positions", 512),
                       .post_norm = true,
                       .embedding = "transformer.tokens_embed",
                       .position_embedding = "transformer.positions_embed"};
  return WithGptLayers(spec, config, 4 * spec.width);
}

ModelSpec Gpt2Spec(const Json& config) {
  RequireSetting(config, "activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  RequireSetting(config, "add_cross_attention", {false});
  ModelSpec spec{.vocabulary = ConfigSize(config, "vocab_size", 50257),
                 .width = ConfigSize(config, "n_embd", 768),
                 .context = ConfigSize(config, "n_positions", 1024),
                 .embedding = "transformer.wte",
                 .position_embedding = "transformer.wpe",
                 .head_has_offset = true};
  spec = WithGptLayers(spec, config, ConfigSize(config, "n_inner", 4 * spec.width));
  float depth = 0;
  for (LayerSpec& layer : spec.layers) {
    if (!ValueOr(config, "scale_attn_weights", true)) layer.shape.scale = 1;
    if (ValueOr(config, "scale_attn_by_inverse_layer_idx", false)) layer.shape.scale /= ++depth;
  }
  spec.final_norm = AddGptNorm(config, "transformer.ln_f", spec);
  return spec;
}

}  // namespace graft
