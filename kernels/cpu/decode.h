#pragma once

#include "kernels/cpu/panels.h"
#include "kernels/frozen_matrix.h"

namespace graft::cpu {

// Decodes the columns of `weight` from `first_column`, a multiple of 64, into `to`.
void Decode(const FrozenMatrix& weight, int first_column, const Matrix& to);

// Decodes a part of `weight` to bf16, and packs it. The part starts at a column that is a multiple of 64, and
// gives the panel at most kPanelColumns.
void DecodePaired(const FrozenMatrix& weight, Range rows, Range columns, bool transposed, Panel panel);

}  // namespace graft::cpu
