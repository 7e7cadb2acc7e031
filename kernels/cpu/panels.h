#pragma once

#include <span>

#include "kernels/matrix.h"

// Products on one thread, whose sums stay in registers from the first term to the stored result. Factors are
// read in words of 32 bits: a float, or two bf16 that are neighbours in depth. Every element is summed in the
// order of its depth, so its bits do not depend on how a product is cut.
namespace graft::cpu {

inline constexpr int kPanelPadding = 16;  // The words in the widest vector.
inline constexpr int kPanelColumns = 64;  // As many as are summed at once.

constexpr int DepthPerWord(Type type) { return 4 / SizeOf(type); }

// A right-hand factor, as a row of words for each step in depth. Its rows have room for whole vectors.
struct Panel {
  uint32_t* words = nullptr;
  int64_t stride = 0;

  Panel From(int step, int column) const { return {words + step * stride + column, stride}; }
};

// Lays out `b`, which is [depth, columns] unless `transposed`. Zeros fill its last word and its last vector.
void Pack(const Matrix& b, bool transposed, Panel to);

// A left-hand factor.
struct Factor {
  const std::byte* data;
  int64_t row_bytes, step_bytes;

  static Factor Plain(const Matrix& a) { return {a.data, a.stride * SizeOf(a.type), 4}; }
  static Factor Transposed(Panel a) { return {reinterpret_cast<std::byte*>(a.words), 4, 4 * a.stride}; }
};

struct Term {
  Factor a;
  Panel b;
  int depth;
};

// c = scale·(addend + Σ a·b). `addend` may be absent, Repeated or c, and both may have either type.
struct SumOfProducts {
  Type factors;
  std::span<const Term> terms;
  Matrix addend;
  float scale = 1;
  Matrix c;
};

void Compute(const SumOfProducts& sum);

}  // namespace graft::cpu
