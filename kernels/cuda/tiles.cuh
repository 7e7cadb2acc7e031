#pragma once

#include "kernels/cuda/packs.cuh"

// bf16 tiles in shared memory, and the tensor cores' view of them. Each warp has 16 rows of a result, so a
// group of four has 64.
namespace graft::cuda {

inline constexpr int kGroupThreads = 4 * kWarp;
inline constexpr int kGroupRows = 64;

GRAFT_DEVICE int Lane() { return static_cast<int>(static_cast<unsigned>(ThreadIndex()) % kWarp); }
GRAFT_DEVICE int WarpRow() { return static_cast<int>(static_cast<unsigned>(ThreadIndex()) / kWarp * 16); }
// Where element i of a lane's Sums number `strip` lies in the block's tile.
GRAFT_DEVICE int SumRow(int i) { return WarpRow() + Lane() / 4 + i / 2 * 8; }
GRAFT_DEVICE int SumColumn(int strip, int i) { return strip * 8 + Lane() % 4 * 2 + i % 2; }

// A warp's 16 rows of a result.
template <int kColumns>
using WarpSums = std::array<Sums, kColumns / 8>;

// It is stored in panels of up to 64 columns. A row's packs are permuted by its index, which puts the eight
// rows of an ldmatrix in different banks, and is the layout that TMA writes and wgmma reads.
template <int kRows, int kColumns>
struct SharedTile {
  static constexpr unsigned kPanel = std::min(kColumns, 64);

  alignas(1024) std::array<BFloat16, size_t{kRows} * kColumns> values;

  static GRAFT_DEVICE unsigned Offset(unsigned row, unsigned column) {
    const unsigned twist = row / (64 / kPanel) % (kPanel / kPack) * kPack;
    return (column / kPanel * kRows + row) * kPanel + (column % kPanel ^ twist);
  }

  // Starts copying the top left corner of `from`. What lies outside it becomes zeros, and is never read.
  template <int kThreads = kGroupThreads>
  GRAFT_DEVICE void Fetch(const Matrix& from) {
    constexpr int kAcross = kColumns / kPack;
    constexpr int kDown = kThreads / kAcross;
    const int column = static_cast<int>(static_cast<unsigned>(ThreadIndex()) % kAcross) * kPack;
    const int top = static_cast<int>(static_cast<unsigned>(ThreadIndex()) / kAcross);
    const int rows = column < from.columns ? from.rows : 0;
    if (IsWhole(from)) {
      const BFloat16* source = WholeMatrix{from}.At(top, column);
      GRAFT_UNROLL
      for (int down = 0; down < kRows; down += kDown, source += kDown * from.stride) {
        if (down + kDown <= kRows || top + down < kRows)
          CopyAsync(source, &values[Offset(top + down, column)], top + down < rows);
      }
      return;
    }
    GRAFT_UNROLL_BY(1)
    for (int row = top; row < kRows; row += kDown) {
      Words words{};
      GRAFT_UNROLL
      for (int i = 0; i < kPack; ++i) {
        if (row < rows && column + i < from.columns)
          words[i / 2] |= uint32_t{from.Row<BFloat16>(row)[column + i].bits} << i % 2 * 16;
      }
      StoreWords(words, &values[Offset(row, column)]);
    }
  }

  // The 16×16 block of a left-hand factor at (m, k). If `transposed`, the tile is [k][m].
  GRAFT_DEVICE Words Left(int m, int k, bool transposed = false) const {
    return transposed ? LoadMatricesTransposed(AcrossFirst(k, m)) : LoadMatrices(DownFirst(m, k));
  }

  // The 16×16 block of a right-hand factor at (k, n), as two words for each eight columns. If `transposed`,
  // the tile is [n][k].
  GRAFT_DEVICE Words Right(int k, int n, bool transposed) const {
    return transposed ? LoadMatrices(AcrossFirst(n, k)) : LoadMatricesTransposed(DownFirst(k, n));
  }

  // This lane's row of the four 8×8 quarters of a block, in the two orders.
  GRAFT_DEVICE const BFloat16* DownFirst(int row, int column) const {
    return &values[Offset(row + Lane() % 16, column + Lane() / 16 * 8)];
  }
  GRAFT_DEVICE const BFloat16* AcrossFirst(int row, int column) const {
    return &values[Offset(row + Lane() % 8 + Lane() / 16 * 8, column + Lane() / 8 % 2 * 8)];
  }
};

// sums += left·(rows k to k + 15 of the right-hand factor in `tile`), for its first `columns` columns.
template <size_t kStrips, typename Tile>
GRAFT_DEVICE void MultiplyStep(const Words& left, const Tile& tile, int k, bool transposed,
                               std::array<Sums, kStrips>& sums, int columns = kStrips * 8) {
  GRAFT_UNROLL
  for (int strip = 0; strip < static_cast<int>(kStrips); strip += 2) {
    if (strip * 8 >= columns) break;
    const Words right = tile.Right(k, strip * 8, transposed);
    MultiplyAdd(left, right[0], right[1], sums[strip]);
    MultiplyAdd(left, right[2], right[3], sums[strip + 1]);
  }
}

// Calls visit(sum, strip, i) for each of a lane's sums.
template <size_t kStrips, typename Visit>
GRAFT_DEVICE void ForEachSum(std::array<Sums, kStrips>& sums, Visit visit) {
  GRAFT_UNROLL
  for (int strip = 0; strip < static_cast<int>(kStrips); ++strip) {
    GRAFT_UNROLL
    for (int i = 0; i < 4; ++i) visit(sums[strip][i], strip, i);
  }
}

// Where a lane's pack number `index` of a result lies in the block's tile.
GRAFT_DEVICE int PackRow(int index) { return SumRow(index % 2 * 2); }
GRAFT_DEVICE int PackColumn(int index) { return index / 2 * 32 + Lane() % 4 * kPack; }

// Transposes among the four lanes of a quad: lane i's quarter j of `values` becomes lane j's quarter i.
template <typename T, size_t kCount>
GRAFT_DEVICE void TransposeQuad(std::array<T, kCount>& values) {
  constexpr int kQuarter = kCount / 4;
  GRAFT_UNROLL
  for (int mask = 1; mask <= 2; ++mask) {
    const bool upper = (Lane() & mask) != 0;
    GRAFT_UNROLL
    for (int low = 0; low < static_cast<int>(kCount); ++low) {
      if ((low & kQuarter * mask) != 0) continue;
      const int high = low + kQuarter * mask;
      // Copies, because a choice between two references would put the array in local memory.
      const T low_value = values[low];
      const T high_value = values[high];
      const auto received =
          std::bit_cast<T>(ShuffleXor(std::bit_cast<float>(upper ? low_value : high_value), mask));
      values[low] = upper ? received : low_value;
      values[high] = upper ? high_value : received;
    }
  }
}

// The lane's two columns of each of the four strips that hold its quad's packs number `index`.
template <size_t kStrips>
GRAFT_DEVICE Pack GetUntradedPack(const std::array<Sums, kStrips>& sums, int index) {
  return MakePack([&](int i) { return sums[index / 2 * 4 + i / 2][index % 2 * 2 + i % 2]; });
}

// The lane's pack number `index`.
template <size_t kStrips>
GRAFT_DEVICE Pack TradeForPack(const std::array<Sums, kStrips>& sums, int index) {
  Pack pack = GetUntradedPack(sums, index);
  TransposeQuad(pack);
  return pack;
}

// to = scale·sums, or +=, as far as `to` reaches.
template <size_t kStrips>
GRAFT_DEVICE void StoreSums(const std::array<Sums, kStrips>& sums, float scale, const Matrix& to,
                            bool accumulate = false) {
  GRAFT_UNROLL
  for (int index = 0; index < static_cast<int>(kStrips) / 2; ++index) {
    const Pack sum = TradeForPack(sums, index);
    if (PackRow(index) >= to.rows || PackColumn(index) >= to.columns) continue;
    const Pack old = accumulate ? LoadPack(to, PackRow(index), PackColumn(index)) : Pack{};
    StorePack(MakePack([&](int i) { return old[i] + scale * sum[i]; }), to, PackRow(index),
              PackColumn(index));
  }
}

// The left-hand operand for columns 16 * index to 16 * index + 15 of `sums`, rounded to bf16. Two strips of
// sums have the layout of such an operand, so no data moves between lanes.
template <size_t kStrips>
GRAFT_DEVICE Words ConvertToOperand(const std::array<Sums, kStrips>& sums, int index) {
  return Narrow(MakePack([&](int i) { return sums[2 * index + i / 4][i % 4]; }));
}

// to = sums, as far as `to` reaches. It rounds before the lanes trade, which halves the shuffles.
template <size_t kStrips>
GRAFT_DEVICE void StoreSums(const std::array<Sums, kStrips>& sums, const WholeMatrix& to) {
  GRAFT_UNROLL
  for (int index = 0; index < static_cast<int>(kStrips) / 2; ++index) {
    Words words = Narrow(GetUntradedPack(sums, index));
    TransposeQuad(words);
    if (PackRow(index) < to.rows && PackColumn(index) < to.columns)
      StoreWords(words, to.At(PackRow(index), PackColumn(index)));
  }
}

// All of `matrix` below and to the right of an element.
constexpr Matrix From(const Matrix& matrix, int row, int column) {
  return matrix.Rows({row, matrix.rows - row}).Columns({column, matrix.columns - column});
}

}  // namespace graft::cuda
