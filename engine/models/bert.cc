// The encoders BERT and RoBERTa, with their heads for masked tokens.

#include "engine/models/families.h"

namespace graft {
namespace {

struct EncoderNames {
  std::string root, head_linear, head_norm, head_bias, head;
};

ModelSpec EncoderSpec(const Json& config, const EncoderNames& names, int first_position) {
  RequireSetting(config, "hidden_act", {"gelu"});
  RequireSetting(config, "position_embedding_type", {"absolute"});
  RequireSetting(config, "is_decoder", {false});
  RequireSetting(config, "add_cross_attention", {false});
  const std::string embeddings = names.root + ".embeddings.";
  ModelSpec spec{.vocabulary = ConfigSize(config, "vocab_size"),
                 .width = ConfigSize(config, "hidden_size", 768),
                 .context = ConfigSize(config, "max_position_embeddings", 512) - first_position,
                 .causal = false,
                 .post_norm = true,
                 .embedding = embeddings + "word_embeddings",
                 .position_embedding = embeddings + "position_embeddings",
                 .first_position = first_position,
                 .type_embedding = embeddings + "token_type_embeddings",
                 .token_types = ConfigSize(config, "type_vocab_size", 2),
                 .untied_head = names.head};
  if (spec.context < 1) throw InputError("pad_token_id leaves no positions");
  RequireSetting(config, "tie_word_embeddings", {true});
  const int width = spec.width;
  const int inner = ConfigSize(config, "intermediate_size", 3072);

  const auto norm = [&](const std::string& module) {
    return spec.Add(NormSpec{module, width, ValueOr(config, "layer_norm_eps", 1e-12F), true});
  };
  const auto linear = [&](int inputs, std::vector<LinearPart> parts) {
    return spec.Add(LinearSpec{inputs, std::move(parts), true});
  };
  spec.embedding_norm = norm(embeddings + "LayerNorm");
  for (int index = 0; index < ConfigSize(config, "num_hidden_layers", 12, kLayerLimit); ++index) {
    const std::string layer = fmt::format("{}.encoder.layer.{}", names.root, index);
    const std::string self = layer + ".attention.self.";
    spec.layers.push_back({
        .module = layer,
        .attention = {.norm = norm(layer + ".attention.output.LayerNorm"),
                      .in = linear(width,
                                   {{self + "query", width}, {self + "key", width}, {self + "value", width}}),
                      .out = linear(width, {{layer + ".attention.output.dense", width}})},
        .shape = EvenHeads(width, ConfigSize(config, "num_attention_heads", 12)),
        .mlp = {.norm = norm(layer + ".output.LayerNorm"),
                .in = linear(width, {{layer + ".intermediate.dense", inner}}),
                .out = linear(inner, {{layer + ".output.dense", width}})},
        .activation = {ops::Curve::kExactGelu},
    });
  }
  spec.head_transform = {linear(width, {{names.head_linear, width}}), norm(names.head_norm), names.head_bias};
  return spec;
}

}  // namespace

ModelSpec BertSpec(const Json& config) {
  return EncoderSpec(config,
                     {"bert", "cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm",
                      "cls.predictions.bias", "cls.predictions.decoder"},
                     0);
}

ModelSpec RobertaSpec(const Json& config) {
  const int padding = ValueOr(config, "pad_token_id", 1);
  if (padding < 0 || padding > 1 << 22) throw InputError("pad_token_id is not a token's id");
  return EncoderSpec(config,
                     {"roberta", "lm_head.dense", "lm_head.layer_norm", "lm_head.bias", "lm_head.decoder"},
                     padding + 1);
}

}  // namespace graft
