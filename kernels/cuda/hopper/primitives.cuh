#pragma once

#include "kernels/cuda/primitives.cuh"

// The instructions that only a HopperKernel may use. nvidia/hopper_primitives.cuh defines them in PTX, and
// the tests' emulator defines them on the host.
namespace graft::cuda {

// Threads and clusters.

// The index of this warpgroup (four warps) in its block. The compiler knows that it is uniform in a warp.
GRAFT_DEVICE int GetWarpgroupIndex();
GRAFT_DEVICE void SyncWarp();
GRAFT_DEVICE void SyncCluster();

// Named barrier `id`, from 1 to 15, completes when `thread_count` threads have called either function.
GRAFT_DEVICE void SyncNamedBarrier(int id, int thread_count);
GRAFT_DEVICE void ArriveAtNamedBarrier(int id, int thread_count);

// setmaxnreg: a whole warpgroup changes its number of registers per thread to kCount.
template <int kCount>
GRAFT_DEVICE void ShrinkRegisters();
template <int kCount>
GRAFT_DEVICE void GrowRegisters();

// mbarrier, in shared memory. A phase completes when its arrivals and its expected bytes are all in.

using Barrier = uint64_t;

// Other threads may use the barrier after the next SyncCluster.
GRAFT_DEVICE void InitBarrier(Barrier& barrier, int arrival_count);
// Arrives at the copy of `barrier` in the cluster's block number `block_rank`.
GRAFT_DEVICE void ArriveAtBarrier(Barrier& barrier, int block_rank);
// Arrives at this block's `barrier`, and adds `byte_count` bytes of tile loads to its current phase.
GRAFT_DEVICE void ArriveAndExpectBytes(Barrier& barrier, int byte_count);
// Returns once the phase with that parity has completed. On a new barrier, parity 1 returns at once.
GRAFT_DEVICE void WaitForBarrier(Barrier& barrier, int parity);

// TMA. One thread copies a whole tile between global memory and a SharedTile's panel.

// Each block must call it for a map in global memory, and synchronize, before it uses that map.
GRAFT_DEVICE void AcquireTensorMap(const TensorMap& map);

// For a map from Runtime::CreateTensorMap. What lies outside the matrix, at negative coordinates too, is
// loaded as zeros. The whole tile's bytes count towards `barrier`. With a `kBlockCount` above 1, the tile
// goes to the same address, and counts towards the same barrier, in every block of the cluster.
template <int kBlockCount = 1>
GRAFT_DEVICE void LoadTile(const TensorMap& map, int row, int column, void* shared, Barrier& barrier);

// A tile of a map from Runtime::CreateRaggedTensorMap, whose tile_rows is the caller's kTileRows. Rows after
// the first `rows.count`, and columns outside the head, are loaded as zeros and are not stored. At least one
// element must be inside.
struct RaggedTile {
  Range rows;
  int column;
  int head = 0;
};

template <int kTileRows>
GRAFT_DEVICE void LoadRaggedTile(const TensorMap& map, RaggedTile tile, void* shared, Barrier& barrier);
template <int kTileRows>
GRAFT_DEVICE void StoreRaggedTile(const TensorMap& map, RaggedTile tile, const void* shared);
// Returns once all but this thread's `kPending` newest StoreRaggedTile calls have read their shared memory.
template <int kPending>
GRAFT_DEVICE void WaitForTileStores();
// Makes this thread's writes to shared memory visible to a StoreRaggedTile that follows a barrier.
GRAFT_DEVICE void FenceAsyncProxy();

// Four values rounded to FP8, the first in the low byte.
GRAFT_DEVICE uint32_t PackFloat8(const std::array<float, 4>& values);

// stmatrix.x4, the inverse of LoadMatrices.
GRAFT_DEVICE void StoreMatrices(const Words& words, void* shared_row);

// wgmma. A warpgroup multiplies [64, 16] by [16, kColumns] asynchronously, and each warp gets its 16 rows.

// The dimension that is contiguous in a right-hand operand: it is stored as [n, k] or as [k, n].
enum class Major { kK, kN };

// The low word of a matrix descriptor. Bits 0 to 13 are an operand's address in a SharedTile, and bits 16 to
// 29 are the distance between its panels of 64 columns, both in units of 16 bytes.
using MatrixDescriptor = uint32_t;
GRAFT_DEVICE uint32_t GetSharedOffset(const void* shared);

// A batch of Wgmma calls lies between these two. Its registers must not be touched until it is waited for.
GRAFT_DEVICE void BeginWgmmaBatch();
GRAFT_DEVICE void CommitWgmmaBatch();
template <int kPending>
GRAFT_DEVICE void WaitForWgmmaBatches();
// Keeps the compiler from moving a use of the register across this point.
GRAFT_DEVICE void FenceRegister(float& value);
GRAFT_DEVICE void FenceRegister(uint32_t& value);

// sums = left·right, or +=. kColumns is 64, 128 or 256.
template <int kColumns, Major kRightMajor>
GRAFT_DEVICE void Wgmma(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums);
// The same for FP8 operands, with a depth of 32. Both are Major::kK, and kColumns is 128 or 256.
template <int kColumns>
GRAFT_DEVICE void WgmmaFloat8(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums);
// sums += left·right, with `left` laid out as for MultiplyAdd, and `right` as Major::kN.
template <int kColumns>
GRAFT_DEVICE void Wgmma(const Words& left, MatrixDescriptor right, Sums* sums);

}  // namespace graft::cuda
