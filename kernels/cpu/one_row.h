#pragma once

#include "kernels/frozen_matrix.h"

namespace graft::cpu {

// y = x·Wᵀ + bias for one row, straight from the stored weights: decoding them first would take most of the
// time.
inline bool MultipliesOneRow(const FrozenMatrix& weight) {
  return weight.columns % kNf4Block == 0 && (weight.format == Format::kNf4 || !weight.quantized());
}
void MultiplyOneRow(const Matrix& x, const FrozenMatrix& weight, const float* bias, const Matrix& y);

}  // namespace graft::cpu
