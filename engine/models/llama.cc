#include <cmath>

#include "engine/models/families.h"

namespace graft {

ModelSpec LlamaLikeSpec(const Json& config, const LlamaVariant& variant) {
  RequireSetting(config, "hidden_act", {"silu", "swish"});
  ModelSpec spec{.vocabulary = ConfigSize(config, "vocab_size"),
                 .width = ConfigSize(config, "hidden_size"),
                 .context = ConfigSize(config, "max_position_embeddings", 2048),
                 .embedding = "model.embed_tokens",
                 .head = ValueOr(config, "tie_word_embeddings", false) ? "" : "lm_head"};
  const int inner = ConfigSize(config, "intermediate_size");
  const int heads = ConfigSize(config, "num_attention_heads", 0, 1024);
  const int head_size = ConfigSize(config, "head_dim", spec.width / heads, 1024);
  const ops::AttentionShape shape{.heads = heads,
                                  .key_heads = ConfigSize(config, "num_key_value_heads", heads),
                                  .head_size = head_size,
                                  .scale = 1 / std::sqrt(static_cast<float>(head_size))};
  if (heads % shape.key_heads != 0) throw InputError("num_key_value_heads must divide num_attention_heads");
  spec.rotaries = {ParseRotary(config, head_size)};
  spec.context = std::min(spec.context, spec.rotaries[0].reach);

  const auto norm = [&](const std::string& module, int width) {
    return spec.Add(NormSpec{module, width, ValueOr(config, "rms_norm_eps", 1e-6F)});
  };
  const auto head_norm = [&](const std::string& module) {
    return variant.head_norms ? std::optional(norm(module, head_size)) : std::nullopt;
  };
  const auto linear = [&](int inputs, std::vector<LinearPart> parts, bool has_bias) {
    return spec.Add(LinearSpec{inputs, std::move(parts), has_bias});
  };
  for (int index = 0; index < ConfigSize(config, "num_hidden_layers", 0, kLayerLimit); ++index) {
    const std::string layer = fmt::format("model.layers.{}", index);
    const std::string self_attn = layer + ".self_attn.";
    const std::string mlp = layer + ".mlp.";
    spec.layers.push_back({
        .module = layer,
        .attention = {.norm = norm(layer + ".input_layernorm", spec.width),
                      .in = linear(spec.width,
                                   {{self_attn + "q_proj", shape.query_width()},
                                    {self_attn + "k_proj", shape.key_width()},
                                    {self_attn + "v_proj", shape.key_width()}},
                                   variant.qkv_bias),
                      .out = linear(shape.query_width(), {{self_attn + "o_proj", spec.width}},
                                    variant.out_bias)},
        .shape = shape,
        .query_norm = head_norm(self_attn + "q_norm"),
        .key_norm = head_norm(self_attn + "k_norm"),
        .rotary = 0,
        .mlp = {.norm = norm(layer + ".post_attention_layernorm", spec.width),
                .in = linear(spec.width, {{mlp + "gate_proj", inner}, {mlp + "up_proj", inner}},
                             variant.mlp_bias),
                .out = linear(inner, {{mlp + "down_proj", spec.width}}, variant.mlp_bias)},
        .activation = {ops::Curve::kSilu, true},
    });
  }
  spec.final_norm = norm("model.norm", spec.width);
  return spec;
}

ModelSpec LlamaSpec(const Json& config) {
  const bool attention_bias = ValueOr(config, "attention_bias", false);
  return LlamaLikeSpec(config, {.qkv_bias = attention_bias,
                                .out_bias = attention_bias,
                                .mlp_bias = ValueOr(config, "mlp_bias", false)});
}

}  // namespace graft
