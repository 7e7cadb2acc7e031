#pragma once

// kernels/cuda/hopper/primitives.cuh on the host, as the PTX ISA defines it.

#include <cstring>
#include <list>

#include "kernels/cuda/hopper/primitives.cuh"
#include "kernels/cuda/tiles.cuh"
#include "tests/cuda/emulator.h"
#include "tests/cuda/warp_operations.h"

namespace graft::cuda {
namespace emulated {

// The content of a Barrier.
struct BarrierState {
  void Update(int arrivals, int byte_count) {
    pending_arrivals = static_cast<int16_t>(pending_arrivals - arrivals);
    pending_bytes += byte_count;
    Require(pending_arrivals >= 0, "too many arrivals in one phase of a barrier");
    if (pending_arrivals > 0 || pending_bytes != 0) return;
    pending_arrivals = arrival_count;
    parity ^= 1;
  }

  uint8_t arrival_count, parity;
  int16_t pending_arrivals;
  int32_t pending_bytes;
};
static_assert(sizeof(BarrierState) == sizeof(Barrier));

inline BarrierState& GetState(void* barrier) { return *static_cast<BarrierState*>(barrier); }

// Rows are 128 bytes apart, and bits 7 to 9 of an address flip bits 4 to 6.
inline BFloat16& GetSwizzled(std::byte* base, size_t offset, int row, int column) {
  offset += row * 128 + column * 2;
  return *reinterpret_cast<BFloat16*>(base + (offset ^ (offset >> 3 & 0x70)));
}

// A TMA copy that has been issued. It covers the matrix's rows in `coordinates.rows`.
struct TileCopy {
  TileCopy(const TensorMap& map, int tile_rows, RaggedTile tile_coordinates, const void* shared)
      : coordinates(tile_coordinates), tile(static_cast<std::byte*>(const_cast<void*>(shared))) {
    std::memcpy(static_cast<void*>(&content), map.bits.data(), sizeof content);
    Require(content.tile_rows == tile_rows && reinterpret_cast<uintptr_t>(shared) % 1024 == 0 &&
                coordinates.column % kPack == 0 && coordinates.rows.count <= tile_rows,
            "a tile that its tensor map does not describe");
  }

  // On a GPU, a ragged tile that is wholly out of bounds faults if the memory before its matrix is unmapped.
  const TileCopy& RequireRaggedBounds() const {
    const Range rows = coordinates.rows;
    Require(rows.count > 0 && rows.begin >= 0 && rows.end() <= content.matrix.rows &&
                coordinates.column >= 0 && coordinates.column < content.head_size,
            "a ragged tile outside its matrix");
    return *this;
  }

  int byte_count() const { return content.tile_rows * 128; }

  // Calls visit(element in shared memory, its address in global memory or null) for the whole tile.
  void ForEachElement(const auto& visit) const {
    for (int row = 0; row < content.tile_rows; ++row) {
      for (int index = 0; index < 64; ++index) {
        const int column = coordinates.column + index;
        const int matrix_row = coordinates.rows.begin + row;
        const bool is_inside = row < coordinates.rows.count && 0 <= matrix_row &&
                               matrix_row < content.matrix.rows && 0 <= column && column < content.head_size;
        visit(GetSwizzled(tile, 0, row, index), is_inside ? content.matrix.Row<BFloat16>(matrix_row) +
                                                                coordinates.head * content.head_size + column
                                                          : nullptr);
      }
    }
  }

  TensorMapContent content;
  RaggedTile coordinates;
  std::byte* tile;
};

// With their barriers. A load completes only when a thread waits for its barrier.
inline std::list<std::pair<TileCopy, void*>>& GetPendingLoads() {
  static std::list<std::pair<TileCopy, void*>> loads;
  return loads;
}

inline void StartLoad(const TileCopy& copy, void* barrier) {
  std::memset(copy.tile, 0xff, copy.byte_count());
  GetPendingLoads().emplace_back(copy, barrier);
}

inline void CompleteLoads(void* barrier) {
  GetPendingLoads().remove_if([&](const std::pair<TileCopy, void*>& load) {
    if (load.second != barrier) return false;
    load.first.ForEachElement([](BFloat16& shared, const BFloat16* global) {
      shared = global == nullptr ? BFloat16(0.0F) : *global;
    });
    GetState(barrier).Update(0, -load.first.byte_count());
    return true;
  });
}

// In FP8, a 16-bit element has two codes, of which this reads number `half`.
inline float ReadOperand(uint32_t offset, int row, int column, bool is_float8, int half) {
  Require(offset + row * 128 + column * 2 < CurrentThread().shared.size(),
          "an operand outside shared memory");
  const BFloat16 element = GetSwizzled(SharedMemory(), offset, row, column);
  return is_float8 ? DecodeFloat8(static_cast<std::byte>(element.bits >> half * 8))
                   : static_cast<float>(element);
}

inline void FinishWgmma(const WarpOperands& warp) {
  const auto& product = OfLane<PendingProduct>(warp, 0);
  Block<16> left;
  Block<64> right;
  for (int lane = 0; lane < kWarp; ++lane) {
    PutLeft(OfLane<PendingProduct>(warp, lane).left_words, lane, left);
    if (!product.accumulate) std::fill_n(OfLane<PendingProduct>(warp, lane).sums, 8, Sums{});
  }
  for (int half = 0; half < (product.is_float8 ? 2 : 1); ++half) {
    const auto read = [&](uint32_t offset, int row, int column) {
      return ReadOperand(offset, row, column, product.is_float8, half);
    };
    for (int k = 0; k < 16; ++k) {
      for (int row = 0; product.left_offset && row < 16; ++row)
        left[row][k] = read(*product.left_offset, WarpRow() % kGroupRows + row, k);
      for (int n = 0; n < 64; ++n)
        right[k][n] =
            product.transposed ? read(product.right_offset, n, k) : read(product.right_offset, k, n);
    }
    AddProduct(left, right, [&](int lane) { return OfLane<PendingProduct>(warp, lane).sums; });
  }
}

inline uint32_t GetOffset(MatrixDescriptor descriptor) { return descriptor % (1U << 14) * 16; }

// Queues `product` once for each 64 columns of `right`.
inline void StartWgmma(PendingProduct product, MatrixDescriptor right, int column_count) {
  const uint32_t panel_bytes = product.transposed ? 64 * 128 : GetOffset(right >> 16);
  product.right_offset = GetOffset(right);
  for (int column = 0; column < column_count; column += 64) {
    CurrentThread().products.open.push_back(product);
    product.right_offset += panel_bytes;
    product.sums += 8;
  }
}

}  // namespace emulated

inline int GetWarpgroupIndex() { return ThreadIndex() / kGroupThreads; }

inline void SyncWarp() {
  WaitForWarp(nullptr, [](const WarpOperands&) {});
}

inline void SyncCluster() {
  const ClusterShape& shape = GetClusterShape();
  ArriveAtThreadBarrier(kClusterBarrier, shape.block_count * shape.block_threads, /*wait=*/true);
}

inline void SyncNamedBarrier(int id, int thread_count) {
  ArriveAtThreadBarrier(id, thread_count, /*wait=*/true);
}
inline void ArriveAtNamedBarrier(int id, int thread_count) {
  ArriveAtThreadBarrier(id, thread_count, /*wait=*/false);
}

template <int kCount>
void ShrinkRegisters() {}
template <int kCount>
void GrowRegisters() {}

inline void InitBarrier(Barrier& barrier, int arrival_count) {
  emulated::GetState(&barrier) = {.arrival_count = static_cast<uint8_t>(arrival_count),
                                  .pending_arrivals = static_cast<int16_t>(arrival_count)};
}

inline void ArriveAtBarrier(Barrier& barrier, int block_rank) {
  emulated::GetState(MapToBlock(&barrier, block_rank)).Update(1, 0);
}

inline void ArriveAndExpectBytes(Barrier& barrier, int byte_count) {
  emulated::GetState(&barrier).Update(1, byte_count);
}

inline void WaitForBarrier(Barrier& barrier, int parity) {
  WaitUntil([&barrier, parity] {
    if (emulated::GetState(&barrier).parity == parity) emulated::CompleteLoads(&barrier);
    return emulated::GetState(&barrier).parity != parity;
  });
}

inline void AcquireTensorMap(const TensorMap&) {}

template <int kBlockCount>
void LoadTile(const TensorMap& map, int row, int column, void* shared, Barrier& barrier) {
  RequireShared(shared);
  for (int index = 0; index < kBlockCount; ++index) {
    const int rank = kBlockCount > 1 ? index : BlockIndex() % GetClusterShape().block_count;
    emulated::StartLoad({map, 64, {{row, 64}, column}, MapToBlock(shared, rank)}, MapToBlock(&barrier, rank));
  }
}

template <int kTileRows>
void LoadRaggedTile(const TensorMap& map, RaggedTile tile, void* shared, Barrier& barrier) {
  RequireShared(shared);
  emulated::StartLoad(emulated::TileCopy(map, kTileRows, tile, shared).RequireRaggedBounds(), &barrier);
}

template <int kTileRows>
void StoreRaggedTile(const TensorMap& map, RaggedTile tile, const void* shared) {
  RequireShared(shared);
  CurrentThread().tile_stores.open.emplace_back(
      [copy = emulated::TileCopy(map, kTileRows, tile, shared).RequireRaggedBounds()] {
        copy.ForEachElement([](BFloat16 value, BFloat16* global) {
          if (global != nullptr) *global = value;
        });
      });
  CurrentThread().tile_stores.Commit();
}

template <int kPending>
void WaitForTileStores() {
  CurrentThread().tile_stores.Await(kPending, [](const std::function<void()>& store) { store(); });
}

inline void FenceAsyncProxy() {}

inline uint32_t PackFloat8(const std::array<float, 4>& values) {
  uint32_t codes = 0;
  for (int i = 0; i < 4; ++i) codes |= static_cast<uint32_t>(EncodeFloat8(values[i])) << i * 8;
  return codes;
}

inline void StoreMatrices(const Words& words, void* shared_row) {
  struct Operands {
    uint32_t* row;
    Words words;
  };
  RequireShared(shared_row);
  Operands own{static_cast<uint32_t*>(shared_row), words};
  WaitForWarp(&own, [](const WarpOperands& warp) {
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int matrix = 0; matrix < 4; ++matrix)
        OfLane<Operands>(warp, 8 * matrix + lane / 4).row[lane % 4] =
            OfLane<Operands>(warp, lane).words[matrix];
    }
  });
}

inline uint32_t GetSharedOffset(const void* shared) {
  RequireShared(shared);
  return static_cast<const std::byte*>(shared) - SharedMemory();
}

inline void BeginWgmmaBatch() {}
inline void CommitWgmmaBatch() { CurrentThread().products.Commit(); }
inline void FenceRegister(float&) {}
inline void FenceRegister(uint32_t&) {}

template <int kPending>
void WaitForWgmmaBatches() {
  CurrentThread().products.Await(
      kPending, [](PendingProduct& product) { WaitForWarp(&product, emulated::FinishWgmma); });
}

template <int kColumns, Major kRightMajor>
void Wgmma(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums) {
  emulated::StartWgmma({.left_offset = emulated::GetOffset(left),
                        .transposed = kRightMajor == Major::kK,
                        .accumulate = accumulate,
                        .sums = sums},
                       right, kColumns);
}

template <int kColumns>
void WgmmaFloat8(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums) {
  emulated::StartWgmma({.left_offset = emulated::GetOffset(left),
                        .transposed = true,
                        .accumulate = accumulate,
                        .is_float8 = true,
                        .sums = sums},
                       right, kColumns);
}

template <int kColumns>
void Wgmma(const Words& left, MatrixDescriptor right, Sums* sums) {
  emulated::StartWgmma({.left_words = left, .transposed = false, .accumulate = true, .sums = sums}, right,
                       kColumns);
}

}  // namespace graft::cuda
