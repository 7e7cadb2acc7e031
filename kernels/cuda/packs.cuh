#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/primitives.cuh"

// Memory-bound kernels move eight elements a thread: as 16-byte words where the address allows, and one by
// one at the end of a row or in an unaligned matrix.
namespace graft::cuda {

inline constexpr int kPack = 8;
inline constexpr float kLog2E = 1.4426950409F;

using Pack = std::array<float, kPack>;

// The pack of value(0), value(1), ...
template <typename Value>
GRAFT_DEVICE Pack MakePack(Value value) {
  Pack pack;
  GRAFT_UNROLL
  for (int i = 0; i < kPack; ++i) pack[i] = value(i);
  return pack;
}

GRAFT_DEVICE bool IsWholePack(const Matrix& matrix, int64_t row, int column) {
  return column + kPack <= matrix.columns &&
         reinterpret_cast<uintptr_t>(matrix.Address(row, column)) % 16 == 0;
}

// A bf16 matrix whose packs are all whole. Its loads need no tests, so a thread can have several under way.
struct WholeMatrix : Matrix {
  GRAFT_DEVICE BFloat16* At(int64_t row, int column) const { return Row<BFloat16>(row) + column; }
};

GRAFT_EVERYWHERE bool IsWhole(const Matrix& matrix) {
  return matrix.type == Type::kBFloat16 &&
         (reinterpret_cast<uintptr_t>(matrix.data) % 16 | (matrix.stride | matrix.columns) % kPack) == 0;
}

inline bool IsAligned(const float* vector) { return reinterpret_cast<uintptr_t>(vector) % 16 == 0; }

// Calls `visit` with the matrices. Each is a WholeMatrix if all that are present are whole, and so is the
// `rest` of what the kernel reads.
template <typename Visit, typename... Matrices>
void WithViews(bool rest, Visit visit, const Matrices&... matrices) {
  if (rest && ((!matrices || IsWhole(matrices)) && ...)) {
    visit(WholeMatrix{matrices}...);
  } else {
    visit(matrices...);
  }
}

// For a WholeMatrix, the range must be of whole packs.
template <typename View>
GRAFT_DEVICE View ColumnsOf(const View& view, Range range) {
  return View{view.Columns(range)};
}

GRAFT_DEVICE Pack Widen(const Words& words) {
  return MakePack([&](int i) {
    return std::bit_cast<float>(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xffff0000U);
  });
}

GRAFT_DEVICE Words Narrow(const Pack& pack) {
  return {PackPair(pack[0], pack[1]), PackPair(pack[2], pack[3]), PackPair(pack[4], pack[5]),
          PackPair(pack[6], pack[7])};
}

GRAFT_DEVICE Pack LoadPack(const WholeMatrix& matrix, int64_t row, int column, float /*absent*/ = 0) {
  return Widen(LoadWords(matrix.At(row, column)));
}

GRAFT_DEVICE void StorePack(const Pack& pack, const WholeMatrix& matrix, int64_t row, int column) {
  StoreWords(Narrow(pack), matrix.At(row, column));
}

GRAFT_DEVICE Pack LoadFloats(const float* aligned) {
  const Words first = LoadWords(aligned);
  const Words second = LoadWords(aligned + 4);
  return MakePack([&](int i) { return std::bit_cast<float>(i < 4 ? first[i % 4] : second[i % 4]); });
}

// Elements past the end of the row are `absent`.
GRAFT_DEVICE Pack LoadPack(const Matrix& matrix, int64_t row, int column, float absent = 0) {
  if (!IsWholePack(matrix, row, column)) {
    return MakePack(
        [&](int i) { return column + i < matrix.columns ? matrix.Get(row, column + i) : absent; });
  }
  if (matrix.type == Type::kBFloat16) return LoadPack(WholeMatrix{matrix}, row, column);
  return LoadFloats(matrix.Row<float>(row) + column);
}

GRAFT_DEVICE void StorePack(const Pack& pack, const Matrix& matrix, int64_t row, int column) {
  const auto bits = [&](int i) { return std::bit_cast<uint32_t>(pack[i]); };
  if (!IsWholePack(matrix, row, column)) {
    GRAFT_UNROLL
    for (int i = 0; i < kPack; ++i) {
      if (column + i < matrix.columns) matrix.Set(row, column + i, pack[i]);
    }
  } else if (matrix.type == Type::kBFloat16) {
    StorePack(pack, WholeMatrix{matrix}, row, column);
  } else {
    StoreWords({bits(0), bits(1), bits(2), bits(3)}, matrix.Address(row, column));
    StoreWords({bits(4), bits(5), bits(6), bits(7)}, matrix.Address(row, column + 4));
  }
}

// Floats or bf16 values as one row. The view is only written through if the values may be.
template <typename T>
constexpr Matrix AsRow(const T* values, int count) {
  return Matrix::Dense(const_cast<T*>(values), sizeof(T) == 4 ? Type::kFloat32 : Type::kBFloat16, 1, count);
}

// From a vector of `count` floats, which is whole if View is.
template <typename View>
GRAFT_DEVICE Pack LoadVector(const float* vector, int count, int column) {
  return std::is_same_v<View, WholeMatrix> ? LoadFloats(vector + column)
                                           : LoadPack(AsRow(vector, count), 0, column);
}

// Queues `kernel()` on `blocks` blocks.
template <typename Kernel>
void Launch(CudaDevice& device, int64_t blocks, int shared_bytes, const Kernel& kernel) {
  if (blocks > 0) device.Queue([=](Runtime& runtime) { Start(runtime, blocks, shared_bytes, kernel); });
}

template <typename Body>
struct PackKernel {
  static constexpr int kThreads = 256;

  GRAFT_DEVICE void operator()() const {
    const int64_t index = int64_t{BlockIndex()} * kThreads + ThreadIndex();
    const int64_t row = index / packs_per_row;
    if (row < rows) body(static_cast<int>(row), static_cast<int>(index - row * packs_per_row) * kPack);
  }

  Body body;
  int rows, packs_per_row;
};

// Queues body(row, first column) for every pack of a matrix of that shape.
template <typename Body>
void LaunchPacks(CudaDevice& device, int rows, int columns, const Body& body) {
  const int packs = DivideUp(columns, kPack);
  Launch(device, DivideUp<int64_t>(int64_t{rows} * packs, PackKernel<Body>::kThreads), 0,
         PackKernel<Body>{body, rows, packs});
}

template <int kLanes, typename Body>
struct TeamKernel {
  static constexpr int kThreads = 128;

  GRAFT_DEVICE void operator()() const {
    const int index = BlockIndex() * (kThreads / kLanes) + ThreadIndex() / kLanes;
    if (index - index % (kWarp / kLanes) < count)
      body(std::min(index, count - 1), ThreadIndex() % kLanes, index < count);
  }

  Body body;
  int count;
};

// Queues body(index, lane, true) on kLanes lanes of a warp for each index below `count`. Teams that only fill
// the last warp get false: they must join its shuffles, and write nothing.
template <int kLanes, typename Body>
void LaunchTeams(CudaDevice& device, int count, const Body& body) {
  using Kernel = TeamKernel<kLanes, Body>;
  Launch(device, DivideUp(count, Kernel::kThreads / kLanes), 0, Kernel{body, count});
}

GRAFT_DEVICE float Exp(float x) { return Exp2(x * kLog2E); }

GRAFT_DEVICE float SumOf(const Pack& pack) {
  return ((pack[0] + pack[1]) + (pack[2] + pack[3])) + ((pack[4] + pack[5]) + (pack[6] + pack[7]));
}

GRAFT_DEVICE float Dot(const Pack& a, const Pack& b) {
  return SumOf(MakePack([&](int i) { return a[i] * b[i]; }));
}

struct Plus {
  GRAFT_DEVICE float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  GRAFT_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each run of `kLanes` lanes of a warp. All of them get the result.
template <int kLanes = kWarp, typename Combine>
GRAFT_DEVICE float ReduceLanes(float value, Combine combine) {
  GRAFT_UNROLL
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = combine(value, ShuffleXor(value, mask));
  return value;
}

// Over a block, in a fixed order. Every thread gets the result. `partials` is one shared float a warp, used
// once.
template <int kThreads, typename Combine>
GRAFT_DEVICE float ReduceBlock(float value, Combine combine, float* partials) {
  value = ReduceLanes(value, combine);
  if (ThreadIndex() % kWarp == 0) partials[ThreadIndex() / kWarp] = value;
  SyncThreads();
  return ReduceLanes<kThreads / kWarp>(partials[ThreadIndex() % (kThreads / kWarp)], combine);
}

}  // namespace graft::cuda
