// The primitives on a real GPU, and so every kernel.

#include <cuda_bf16.h>

#include "kernels/cuda/nvidia/hopper_primitives.cuh"
#include "kernels/cuda/nvidia/nvidia_runtime.h"
#include "kernels/cuda/run.cuh"

namespace graft {
namespace cuda {

// Without the 1, ptxas may spill a register to fit one more block on a multiprocessor.
template <typename Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, 1) Enter(const __grid_constant__ Kernel kernel) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  kernel();
#else
  if constexpr (HopperKernel<Kernel>) {
    __trap();
  } else {
    kernel();
  }
#endif
}

template <typename Kernel>
void Start(Runtime& runtime, int64_t blocks, int shared_bytes, const Kernel& kernel) {
  if (shared_bytes > 48 << 10) {  // More than that must be asked for.
    Check(cudaFuncSetAttribute(Enter<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "reserve shared memory");
  }
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(blocks),
                            .blockDim = Kernel::kThreads,
                            .dynamicSmemBytes = static_cast<size_t>(shared_bytes),
                            .stream = static_cast<NvidiaRuntime&>(runtime).stream(),
                            .attrs = &cluster};
  if constexpr (HopperKernel<Kernel>) {
    cluster.val.clusterDim = {Kernel::kClusterSize, 1, 1};
    config.numAttrs = Kernel::kClusterSize > 1 ? 1 : 0;
  }
  Check(cudaLaunchKernelEx(&config, Enter<Kernel>, kernel), "start a kernel");
}

GRAFT_DEVICE int ThreadIndex() { return static_cast<int>(threadIdx.x); }
GRAFT_DEVICE int BlockIndex() { return static_cast<int>(blockIdx.x); }
GRAFT_DEVICE void SyncThreads() { __syncthreads(); }

GRAFT_DEVICE std::byte* SharedMemory() {
  extern __shared__ __align__(1024) uint4 shared_words[];
  return reinterpret_cast<std::byte*>(shared_words);
}

GRAFT_DEVICE Words LoadWords(const void* from) {
  const uint4 words = *static_cast<const uint4*>(from);
  return {words.x, words.y, words.z, words.w};
}

GRAFT_DEVICE void StoreWords(const Words& words, void* to) {
  *static_cast<uint4*>(to) = {words[0], words[1], words[2], words[3]};
}

GRAFT_DEVICE void CopyAsync(const void* from, void* shared, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(shared)),
               "l"(__cvta_generic_to_global(from)), "r"(exists ? 16 : 0)
               : "memory");
}

GRAFT_DEVICE void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
GRAFT_DEVICE void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

GRAFT_DEVICE float Exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

GRAFT_DEVICE float Reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

GRAFT_DEVICE uint32_t PackPair(float first, float second) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
  return pair.x | uint32_t{pair.y} << 16;
}

GRAFT_DEVICE float ShuffleXor(float value, int lane_mask) {
  return __shfl_xor_sync(0xffffffffU, value, lane_mask);
}

GRAFT_DEVICE Words LoadMatrices(const void* shared_row) {
  Words words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
  return words;
}

GRAFT_DEVICE Words LoadMatricesTransposed(const void* shared_row) {
  Words words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
  return words;
}

GRAFT_DEVICE void MultiplyAdd(const Words& a, uint32_t b_low, uint32_t b_high, Sums& sums) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

}  // namespace cuda

void CudaDevice::Run(const ops::Op& op) { cuda::RunOp(*this, op); }

}  // namespace graft
