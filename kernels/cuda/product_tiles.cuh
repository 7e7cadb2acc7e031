#pragma once

#include "kernels/cuda/block_table.cuh"
#include "kernels/cuda/tiles.cuh"

// What the kernels for small products share. A block finds its product in a table, and computes one tile of
// it.
namespace graft::cuda {

inline constexpr int kProductStep = 64;  // Of the depth.

using FactorTile = SharedTile<kGroupRows, kProductStep>;

// Which way the factors are stored. It is a type, so that the loops over it have no branches.
template <bool kTransposeA, bool kTransposeB>
struct FactorLayout {
  // The corners of the factors from row m, column n and depth k on.
  static GRAFT_DEVICE Matrix Left(const ops::Product& product, int m, int k) {
    return kTransposeA ? From(Rounded(product.a), k, m) : From(Rounded(product.a), m, k);
  }
  static GRAFT_DEVICE Matrix Right(const ops::Product& product, int k, int n) {
    return kTransposeB ? From(Rounded(product.b), n, k) : From(Rounded(product.b), k, n);
  }
  static GRAFT_DEVICE Matrix Rounded(const Matrix& factor) {
    return {factor.data, Type::kBFloat16, factor.rows, factor.columns, factor.stride};
  }

  // Adds 16 of the depth, from k on, to the first kColumns columns.
  template <int kColumns = kGroupRows>
  static GRAFT_DEVICE void Multiply(const FactorTile& a, const FactorTile& b, int k,
                                    WarpSums<kGroupRows>& sums) {
    MultiplyStep(a.Left(WarpRow(), k, kTransposeA), b, k, kTransposeB, sums, kColumns);
  }
};

template <typename Visit>
GRAFT_DEVICE void WithLayout(const ops::Product& product, Visit visit) {
  if (product.transpose_a) {
    visit(FactorLayout<true, false>());
  } else if (product.transpose_b) {
    visit(FactorLayout<false, true>());
  } else {
    visit(FactorLayout<false, false>());
  }
}

inline int TilesOf(const ops::Product& product, int columns = kGroupRows) {
  return DivideUp(product.c.rows, kGroupRows) * DivideUp(product.c.columns, columns);
}

}  // namespace graft::cuda
