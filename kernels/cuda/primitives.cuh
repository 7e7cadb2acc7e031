#pragma once

#include <array>
#include <cstdint>
#include <source_location>

#include "kernels/cuda/runtime.h"

#ifdef __CUDACC__
#define GRAFT_DEVICE __device__ __forceinline__
#define GRAFT_EVERYWHERE __host__ __device__ __forceinline__
#define GRAFT_UNROLL _Pragma("unroll")
#define GRAFT_PRAGMA(text) _Pragma(#text)
#define GRAFT_UNROLL_BY(count) GRAFT_PRAGMA(unroll count)
#else
#define GRAFT_DEVICE inline
#define GRAFT_EVERYWHERE inline
#define GRAFT_UNROLL
#define GRAFT_UNROLL_BY(count)
#endif

// All that kernels use of a GPU. nvidia/kernels.cu defines these with CUDA and PTX. The tests' emulator
// defines them on the host, so the same kernels run without a GPU.
namespace graft::cuda {

inline constexpr int kWarp = 32;

using Words = std::array<uint32_t, 4>;

// A kernel that uses hopper/primitives.cuh declares the number of blocks in its clusters, which may be 1.
template <typename Kernel>
concept HopperKernel = requires { Kernel::kClusterSize; };

// Puts `kernel()` in the stream, on `blocks` blocks of Kernel::kThreads threads, each with that much shared
// memory.
template <typename Kernel>
void Start(Runtime& runtime, int64_t blocks, int shared_bytes, const Kernel& kernel);

GRAFT_DEVICE int ThreadIndex();
GRAFT_DEVICE int BlockIndex();
GRAFT_DEVICE std::byte* SharedMemory();  // Aligned to 1,024 bytes. Its content is undefined.
#ifdef __CUDACC__
GRAFT_DEVICE void SyncThreads();
#else
void SyncThreads(std::source_location where = std::source_location::current());
#endif

// The addresses must be aligned to 16 bytes.
GRAFT_DEVICE Words LoadWords(const void* from);
GRAFT_DEVICE void StoreWords(const Words& words, void* to);

// cp.async of 16 aligned bytes into shared memory, or of zeros if they do not exist. AwaitCopies returns once
// all but the thread's `kPending` newest batches have landed. Other threads see them after a SyncThreads.
GRAFT_DEVICE void CopyAsync(const void* from, void* shared, bool exists);
GRAFT_DEVICE void CommitCopies();
template <int kPending>
GRAFT_DEVICE void AwaitCopies();

GRAFT_DEVICE float Exp2(float x);
GRAFT_DEVICE float Reciprocal(float x);
// Two values rounded to bf16, the first in the low half.
GRAFT_DEVICE uint32_t PackPair(float first, float second);

// Every lane of a warp must reach each of the following together.

GRAFT_DEVICE float ShuffleXor(float value, int lane_mask);

// ldmatrix.x4: lanes 8i to 8i + 7 give the rows of 8×8 matrix i. Word i of a lane gets two elements of it:
// those in row lane / 4 from column lane % 4 · 2, or if transposed, those in column lane / 4 from row lane %
// 4 · 2.
GRAFT_DEVICE Words LoadMatrices(const void* shared_row);
GRAFT_DEVICE Words LoadMatricesTransposed(const void* shared_row);

// A lane's part of a 16×8 tile of sums: element i is in row lane / 4 + i / 2 · 8 and column lane % 4 · 2 + i
// % 2.
using Sums = std::array<float, 4>;

// mma.m16n8k16 on bf16: sums += A·B. Word i of `a` has row lane / 4 + i % 2 · 8 from column lane % 4 · 2 + i
// / 2 · 8. `b_low` has column lane / 4 from row lane % 4 · 2, and `b_high` eight rows further down.
GRAFT_DEVICE void MultiplyAdd(const Words& a, uint32_t b_low, uint32_t b_high, Sums& sums);

}  // namespace graft::cuda
