#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "kernels/ops.h"

namespace graft {

// One of the model's Hugging Face modules, such as "model.layers.0.self_attn.q_proj".
struct LinearPart {
  std::string module;
  int outputs;
};

// Modules that read the same input, run as one product with their outputs side by side.
struct LinearSpec {
  int inputs;
  std::vector<LinearPart> parts;
  bool has_bias = false;
  bool transposed = false;   // Stored as [inputs, outputs].
  bool unquantized = false;  // A base that was saved in NF4 left it out, so it stays out.

  int outputs() const { return ColumnsOf(parts.size() - 1).end(); }
  Range ColumnsOf(size_t part) const {
    return {part == 0 ? 0 : ColumnsOf(part - 1).end(), parts[part].outputs};
  }
};

struct NormSpec {
  std::string module;
  int width;
  float epsilon;
  bool centered = false;   // LayerNorm, which also has a bias.
  float scale_offset = 0;  // Added to the stored scale.
};

// Attention or the MLP. The numbers index the model's `linears` and `norms`.
struct SublayerSpec {
  int norm;  // Of its input. In a post-norm model, of the sum of its input and its output.
  int in, out;
  std::optional<int> output_norm;
};

struct LayerSpec {
  std::string module;
  SublayerSpec attention;
  ops::AttentionShape shape;
  std::optional<int> query_norm, key_norm;  // Per head. Both or neither, and only with a rotary.
  std::optional<int> rotary;                // Among the model's `rotaries`.
  SublayerSpec mlp;
  ops::Activation activation;

  std::array<int, 4> linears() const { return {attention.in, attention.out, mlp.in, mlp.out}; }
};

struct RotarySpec {
  std::vector<float> frequencies;
  float amplitude = 1;
  int reach = 1 << 30;  // A longer sequence would be rotated otherwise.
};

// What an encoder has between its last layer and its head: a linear, the layers' activation, and a norm.
struct HeadTransform {
  int linear, norm;
  std::string bias;  // The tensor that is added to the logits.
};

// A model's shape and tensor names, with no weights. A family's file fills it in from config.json.
struct ModelSpec {
  std::string family;
  int vocabulary = 0;
  int width = 0;
  int context = 0;
  bool causal = true;
  bool post_norm = false;
  bool saved_in_nf4 = false;
  bool tables_in_bfloat16 =
      false;  // The embedding and the head were saved so, and need no more on any device.

  std::string embedding;
  float embedding_scale = 1;
  std::string position_embedding;  // Empty unless positions are learned.
  int first_position = 0;          // Its row for a sequence's first token.
  std::string type_embedding;      // If there is one, every token has type 0.
  int token_types = 0;
  std::optional<int> embedding_norm;
  std::vector<RotarySpec> rotaries;
  std::vector<LayerSpec> layers;
  std::optional<int> final_norm;
  std::optional<HeadTransform> head_transform;
  std::string head;                     // Empty if it is tied to the embedding.
  std::string untied_head = "lm_head";  // The module under which a tied head may be stored all the same.
  // The head's rows share a large part, which softmax ignores and which would use up bf16's precision.
  bool head_has_offset = false;

  std::vector<LinearSpec> linears;
  std::vector<NormSpec> norms;

  int Add(LinearSpec linear) {
    linears.push_back(std::move(linear));
    return static_cast<int>(linears.size()) - 1;
  }
  int Add(NormSpec norm) {
    norms.push_back(std::move(norm));
    return static_cast<int>(norms.size()) - 1;
  }
};

// Throws InputError for a family, or a setting of one, whose mathematics graft does not have.
ModelSpec ParseModelSpec(const std::string& config_json);

}  // namespace graft
