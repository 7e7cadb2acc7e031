#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "common/random.h"
#include "kernels/frozen_matrix.h"
#include "kernels/matrix.h"

// Everything that a device can compute. kernels/reference/ defines each op in plain loops.
//
// Matrices and raw pointers are in the device's memory. Spans are in the host's, and are needed only
// until Device::Run returns. Matrices have the device's compute type unless a comment says otherwise.
// No op lets a row's result depend on rows of another chunk, range or tree of segments.
namespace graft::ops {

// to = from. Each may have either type.
struct Copy {
  Matrix from, to;
};

// sum = a + b. `sum` may be either of them.
struct Add {
  Matrix a, b, sum;
};

// to[i] = from[rows[i]], or zeros where rows[i] is negative. `from` may be bf16 on any device.
struct Gather {
  Matrix from;
  std::span<const int32_t> rows;
  Matrix to;
};

struct RowMove {
  int32_t from, to;  // A negative `from` stands for zeros.
};

// to[move.to] = from[move.from], or +=, for each move in order. Each matrix may have either type. No row is
// both read and written.
struct MoveRows {
  Matrix from;
  std::span<const RowMove> moves;
  Matrix to;
  bool accumulate = false;
};

// y = scale·(x - center)∘factor + center + addend. Each may have either type, and may be y. An input may
// be Repeated, or absent: it is then zeros, or for `factor`, ones.
struct Affine {
  Matrix x, center, factor, addend;
  float scale = 1;
  Matrix y;
};

// sums += the sum over the rows of (x - center)∘factor, whose operands are as in Affine.
struct ColumnSums {
  Matrix x, center, factor;
  float* sums;
};

// to = the weights. It may have either type.
struct Decode {
  FrozenMatrix weight;
  Matrix to;
};

// c = scale·a·b, or c += a·b. At most one factor is transposed. c may be float32.
struct Product {
  Matrix a, b, c;
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;
  float scale = 1;  // Must be 1 with `accumulate`.

  constexpr int depth() const { return transpose_a ? a.rows : a.columns; }
};

// Many small products at once, such as every job's adapter at one site. No two outputs overlap.
struct Products {
  std::span<const Product> products;
};

// y = x·Wᵀ + bias, or with `backward`, y = x·W. `chunks` tile the rows of x in order. y may be float32, and W
// bf16 on any device.
//
// If W is in Format::kFloat8, x is first rounded to FP8 too, with GetFloat8Scale of each row by itself. With
// `backward`, x is multiplied by W's scales before that, because they lie along the sum's depth.
struct FrozenProduct {
  Matrix x;
  FrozenMatrix weight;
  bool backward = false;
  const float* bias = nullptr;
  std::span<const Range> chunks;
  Matrix y;
  // They accumulate into y before it is rounded, which would wipe out an adapter's first small steps. Each
  // has the rows of one chunk, and an `a` that is not transposed.
  std::span<const Product> additions;
};

struct DropoutRange {
  Range rows;
  float rate;
};

// What Dropout multiplies an element by.
constexpr float DropoutFactor(uint64_t row_key, int site, int column, float rate) {
  return Uniform(Mix(row_key, static_cast<uint64_t>(site) << 32 | static_cast<uint64_t>(column))) < rate
             ? 0
             : 1 / (1 - rate);
}

// y = mask∘x, or y += mask∘x, on `ranges` only. It is its own backward.
struct Dropout {
  Matrix x, y;
  std::span<const DropoutRange> ranges;
  std::span<const uint64_t> row_keys;  // One for each row of x.
  int site = 0;
  bool accumulate = false;
};

struct NormWeights {
  int width = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;  // Optional.
  float epsilon = 0;
  bool centered = false;  // LayerNorm rather than RMSNorm.
};

// Normalizes each run of `weights.width` columns by itself.
struct Norm {
  Matrix x;
  NormWeights weights;
  Matrix y;
};

// dx = the gradient through Norm, plus `addend` if there is one. dx may be dy.
struct NormBackward {
  Matrix x;
  NormWeights weights;
  Matrix dy, addend, dx;
};

// Rotates each head of x in place, pairing column i with column i + head size / 2.
struct Rotary {
  Matrix x;
  Matrix angles;  // Float32 [position, head size]: the cosines, then the sines.
  std::span<const int32_t> positions;
  bool backward = false;
};

// A run of consecutive tokens. Its queries are its last `queries.count` tokens: the others were computed
// earlier, as in a decoding cache. They see the segment's own keys, and all the keys of its ancestors.
struct Segment {
  Range queries;     // Rows of q.
  Range keys;        // Rows of k and v.
  int position = 0;  // Of the first key. It comes after all of its parent's.
  int parent = -1;   // The index of an earlier segment. A tree's segments are adjacent.
  bool causal = true;

  constexpr int first_query_position() const { return position + keys.count - queries.count; }
  constexpr bool operator==(const Segment&) const = default;
};

struct AttentionShape {
  int heads = 0;
  int key_heads = 0;
  int head_size = 0;
  int window = 0;  // If not 0, a query sees only keys fewer than this many positions back.
  float scale = 0;

  constexpr int query_width() const { return heads * head_size; }
  constexpr int key_width() const { return key_heads * head_size; }
  constexpr int group() const { return heads / key_heads; }
  constexpr bool operator==(const AttentionShape&) const = default;
};

// x is queries, keys and values side by side. y is x with each head of the queries and keys normalized and
// rotated. With `backward`, y holds its own gradient, which becomes that of x. The norms are RMSNorm.
struct NormAndRotate {
  Matrix x;
  AttentionShape shape;
  NormWeights query, key;
  Matrix angles;
  std::span<const int32_t> positions;
  bool backward = false;
  Matrix y;

  // Its definition: calls `run` with each of the ops that it fuses.
  void Expand(const auto& run) const {
    const Range queries{0, shape.query_width()};
    const Range keys{queries.end(), shape.key_width()};
    const Range values{keys.end(), shape.key_width()};
    const Rotary rotary{y.Columns({0, keys.end()}), angles, positions, backward};
    if (backward) run(rotary);
    for (const auto& [part, weights] : {std::pair(queries, query), std::pair(keys, key)}) {
      if (backward) {
        run(NormBackward{
            .x = x.Columns(part), .weights = weights, .dy = y.Columns(part), .dx = y.Columns(part)});
      } else {
        run(Norm{x.Columns(part), weights, y.Columns(part)});
      }
    }
    if (backward) return;
    run(Copy{x.Columns(values), y.Columns(values)});
    run(rotary);
  }
};

struct Attention {
  Matrix q, k, v;
  std::span<const Segment> segments;
  AttentionShape shape;
  Matrix out;
  Matrix log_sums;  // Float32 [rows of q, heads]: the log of each softmax's denominator.
};

// Requires that the segments' keys cover k exactly once. The scores' gradients are rounded to the compute
// type before they multiply q and k, as matrix instructions need.
struct AttentionBackward {
  Attention forward;
  Matrix d_out, dq, dk, dv;
};

// kGelu is the tanh form, and kExactGelu is x·Φ(x).
enum class Curve : int32_t { kGelu, kExactGelu, kSilu, kRelu, kTanh };

struct Activation {
  Curve curve;
  bool gated = false;  // x is [gate, up], and y = curve(gate)∘up is half as wide.
};

// GELU's tanh form is x·σ(linear·x + cubic·x³).
inline constexpr float kGeluLinear = 1.5957691216F;  // 2·√(2/π)
inline constexpr float kGeluCubic = kGeluLinear * 0.044715F;

// 1 - Φ(|x|) = φ(x)·t·(c₀ + c₁·t + ...), with t = 1 / (1 + scale·|x|), to 1e-7 (Abramowitz and
// Stegun, 26.2.17).
inline constexpr float kNormalPeak = 0.3989422804F;
inline constexpr float kTailScale = 0.2316419F;
constexpr std::array<float, 5> TailTerms() {
  return {0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F};
}

struct Activate {
  Activation activation;
  Matrix x, y;
};

struct ActivateBackward {
  Activation activation;
  Matrix x, dy, dx;
};

// Each row attends over its own few candidates, which lie side by side: out = Σ softmax(query·cₙ)·cₙ.
struct Choose {
  static constexpr int kCandidateLimit = 32;

  Matrix query, candidates, out;

  constexpr int count() const { return candidates.columns / query.columns; }
  constexpr Matrix Part(const Matrix& all, int index) const {
    return all.Columns({index * query.columns, query.columns});
  }
};

struct ChooseBackward {
  Choose forward;
  Matrix d_out, d_query, d_candidates;
};

// inverses[i] = 1 / √(squares[i] + Σₖ up[i, k]·cross[k, i]): the last step of the row norms of a matrix with
// a low-rank change.
struct InverseNorms {
  const float* squares;
  Matrix up;
  Matrix cross;  // Float32.
  float* inverses;

  constexpr float Square(int i) const {
    float sum = squares[i];
    for (int k = 0; k < up.columns; ++k) sum += up.Get(i, k) * cross.Get(k, i);
    return sum > 1e-24F ? sum : 1e-24F;
  }
};

// y = z∘x, where z is a hard concrete gate (Louizos et al., 2018): σ(log_odds + logistic noise), stretched
// and clipped to [0, 1]. All are float32.
struct Gate {
  static constexpr float kStretch = 1.5F;  // To (-1.5, 1.5), which makes σ(log_odds) the chance that z > 0.

  Matrix x, log_odds;
  uint64_t key;
  Matrix y;

  constexpr float Noise(int64_t row, int column) const { return Uniform(Mix(key, row * x.columns + column)); }
};

// Turns `gradient` from y's into x's. d_log_odds also gets the gradient of penalty·(chance that z > 0).
struct GateBackward {
  Gate forward;
  float penalty;
  Matrix gradient, d_log_odds;
};

struct Target {
  int32_t id;
  float weight;  // Scales the row's gradient, but not its reported loss.
  float smoothing;
};

// Each row's loss and, unless `gradient` is absent, its gradient.
struct CrossEntropy {
  Matrix logits;  // Float32.
  std::span<const Target> targets;
  float* losses;
  Matrix gradient;
};

// With p and q the softmaxes of the teacher's logits and of `logits`, each over the temperature T, adds
// T²·KL(p ‖ q) to each row's loss, and `weight` times the gradient of that to its gradient.
struct Divergence {
  Matrix logits, teacher;  // Float32.
  float temperature, weight;
  float* losses;
  Matrix gradient;
};

// *norm = the Euclidean norm of `values`, summed in a fixed order.
struct EuclideanNorm {
  const float* values;
  int64_t count;
  float* norm;
};

// Clips, updates and zeroes the gradients, as torch's clip_grad_norm_ and AdamW do.
struct AdamW {
  static constexpr float kBeta1 = 0.9F;
  static constexpr float kBeta2 = 0.999F;
  static constexpr float kEpsilon = 1e-8F;

  float* weights;
  float* gradients;
  float* first_moments;
  float* second_moments;
  BFloat16* rounded_weights;  // Optional: receives the new weights too.
  int64_t count;
  const float* gradient_norm;
  float max_gradient_norm;  // 0: no clipping.
  float learning_rate;
  float weight_decay;
  float first_correction;   // 1 - β₁^step
  float second_correction;  // 1 - β₂^step

  constexpr float ClipFactor() const {
    const float factor = max_gradient_norm / (*gradient_norm + 1e-6F);
    return max_gradient_norm > 0 && factor < 1 ? factor : 1;
  }
};

using Op = std::variant<Copy, Add, Gather, MoveRows, Affine, ColumnSums, Decode, FrozenProduct, Products,
                        Dropout, Norm, NormBackward, Rotary, NormAndRotate, Attention, AttentionBackward,
                        Activate, ActivateBackward, Choose, ChooseBackward, InverseNorms, Gate, GateBackward,
                        CrossEntropy, Divergence, EuclideanNorm, AdamW>;

constexpr std::string_view NameOf(const Op& op) {
  constexpr auto kNames = std::to_array<std::string_view>({"Copy",         "Add",
                                                           "Gather",       "MoveRows",
                                                           "Affine",       "ColumnSums",
                                                           "Decode",       "FrozenProduct",
                                                           "Products",     "Dropout",
                                                           "Norm",         "NormBackward",
                                                           "Rotary",       "NormAndRotate",
                                                           "Attention",    "AttentionBackward",
                                                           "Activate",     "ActivateBackward",
                                                           "Choose",       "ChooseBackward",
                                                           "InverseNorms", "Gate",
                                                           "GateBackward", "CrossEntropy",
                                                           "Divergence",   "EuclideanNorm",
                                                           "AdamW"});
  static_assert(kNames.size() == std::variant_size_v<Op>);
  return kNames[op.index()];
}

}  // namespace graft::ops
