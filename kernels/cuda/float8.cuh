#pragma once

#include "kernels/cuda/hopper/primitives.cuh"
#include "kernels/cuda/packs.cuh"

// The kernels that prepare the operands of an ops::FrozenProduct whose weights are in FP8.
namespace graft::cuda {

// A block rounds one row of x, as ops::FrozenProduct defines it. It reads the row twice, and the cache serves
// the second read.
template <typename View>
struct Float8Row {
  static constexpr int kThreads = 256;
  static constexpr int kSharedBytes = kThreads / kWarp * sizeof(float);

  // Calls store(column, values, the row's scale, the columns' scales) for each of the thread's packs.
  // `values` have been divided into FP8's range, and are not yet rounded.
  template <typename Store>
  GRAFT_DEVICE void ForEachScaledPack(Store store) const {
    const auto for_each_pack = [&](auto visit) {
      GRAFT_UNROLL_BY(4)
      for (int column = ThreadIndex() * kPack; column < x.columns; column += kThreads * kPack) {
        const Pack pack = LoadPack(x, BlockIndex(), column);
        const Pack factors = column_scales == nullptr ? MakePack([](int) { return 1.0F; })
                                                      : LoadVector<View>(column_scales, x.columns, column);
        visit(column, MakePack([&](int i) { return pack[i] * factors[i]; }), factors);
      }
    };
    float max_magnitude = 0;
    for_each_pack([&](int, const Pack& pack, const Pack&) {
      GRAFT_UNROLL
      for (int i = 0; i < kPack; ++i) max_magnitude = fmaxf(max_magnitude, fabsf(pack[i]));
    });
    const float scale = GetFloat8Scale(
        ReduceBlock<kThreads>(max_magnitude, Larger(), reinterpret_cast<float*>(SharedMemory())));
    const float inverse = 1 / scale;
    for_each_pack([&](int column, const Pack& pack, const Pack& factors) {
      store(column, MakePack([&](int i) { return pack[i] * inverse; }), scale, factors);
    });
  }

  View x;
  const float* column_scales;  // The weights' scales in the backward pass, else null.
};

// Writes the rounded x in bf16, for a GPU or a shape that has no FP8 product.
struct RoundRowsKernel : Float8Row<Matrix> {
  GRAFT_DEVICE void operator()() const {
    ForEachScaledPack([&](int column, const Pack& pack, float scale, const Pack& factors) {
      StorePack(MakePack([&](int i) { return RoundToFloat8(pack[i]) * scale / factors[i]; }), rounded,
                BlockIndex(), column);
    });
  }

  Matrix rounded;
};

struct QuantizeRowsKernel : Float8Row<WholeMatrix> {
  static constexpr int kClusterSize = 1;

  GRAFT_DEVICE void operator()() const {
    ForEachScaledPack([&](int column, const Pack& pack, float scale, const Pack&) {
      const uint64_t low = PackFloat8({pack[0], pack[1], pack[2], pack[3]});
      const uint64_t high = PackFloat8({pack[4], pack[5], pack[6], pack[7]});
      codes[(int64_t{BlockIndex()} * x.columns + column) / kPack] = low | high << 32;
      if (column == 0) row_scales[BlockIndex()] = scale;
    });
  }

  uint64_t* codes;  // [rows, columns] bytes.
  float* row_scales;
};

// to = fromᵀ, for bytes. A thread moves 16 × 16 of them, and a warp 64 rows of 128, so that it reads and
// writes whole sectors. `rows` and `columns` are multiples of 16.
struct TransposeBytesKernel {
  static constexpr int kThreads = 4 * kWarp;
  static constexpr int kSide = 16;
  static constexpr int kTileColumns = 8 * kSide;
  static constexpr int kTileRows = kThreads / 8 * kSide;

  GRAFT_DEVICE void operator()() const {
    const int tiles_per_row = DivideUp(columns, +kTileColumns);
    const int64_t row = BlockIndex() / tiles_per_row * kTileRows + ThreadIndex() / 8 * kSide;
    const int64_t column = BlockIndex() % tiles_per_row * kTileColumns + ThreadIndex() % 8 * kSide;
    if (row >= rows || column >= columns) return;
    std::array<Words, kSide> block;
    GRAFT_UNROLL
    for (int i = 0; i < kSide; ++i) block[i] = LoadWords(from + (row + i) * columns + column);
    GRAFT_UNROLL
    for (int j = 0; j < kSide; ++j) {
      Words words{};
      GRAFT_UNROLL
      for (int i = 0; i < kSide; ++i) words[i / 4] |= (block[i][j / 4] >> j % 4 * 8 & 0xff) << i % 4 * 8;
      StoreWords(words, to + (column + j) * rows + row);
    }
  }

  const std::byte* from;
  std::byte* to;
  int rows, columns;
};

}  // namespace graft::cuda
