#pragma once

#include "kernels/cuda/hopper/primitives.cuh"

// The accumulator operands of wgmma, for 64, 128 and 256 columns.
#define GRAFT_STRIP(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define GRAFT_STRIPS(i)                                                                           \
  GRAFT_STRIP(i), GRAFT_STRIP(i + 1), GRAFT_STRIP(i + 2), GRAFT_STRIP(i + 3), GRAFT_STRIP(i + 4), \
      GRAFT_STRIP(i + 5), GRAFT_STRIP(i + 6), GRAFT_STRIP(i + 7)
#define GRAFT_OPERANDS_64 GRAFT_STRIPS(0)
#define GRAFT_OPERANDS_128 GRAFT_OPERANDS_64, GRAFT_STRIPS(8)
#define GRAFT_OPERANDS_256 GRAFT_OPERANDS_128, GRAFT_STRIPS(16), GRAFT_STRIPS(24)
#define GRAFT_REGISTERS_64                                                 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define GRAFT_REGISTERS_128                                                          \
  GRAFT_REGISTERS_64                                                                 \
  ", "                                                                               \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define GRAFT_REGISTERS_256                                                                      \
  GRAFT_REGISTERS_128                                                                            \
  ", "                                                                                           \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "             \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "             \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

// Expands to the branch for one kColumns. The other arguments are the operands that follow the accumulators.
#define GRAFT_WGMMA_FROM_SHARED(columns, descriptors, accumulate_flag, transpose_flag)                  \
  if constexpr (kColumns == columns) {                                                                  \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate_flag                                       \
                 ", 0; "                                                                                \
                 "wgmma.mma_async.sync.aligned.m64n" #columns                                           \
                 "k16.f32.bf16.bf16 {" GRAFT_REGISTERS_##columns "}, " descriptors                      \
                                                                 ", p, 1, 1, 0, " transpose_flag ";}"   \
                 : GRAFT_OPERANDS_##columns                                                             \
                 : "l"(CompleteDescriptor(left)), "l"(CompleteDescriptor(right)), "r"(int{accumulate}), \
                   "n"(int{kRightMajor == Major::kN}));                                                 \
  }
#define GRAFT_WGMMA_FLOAT8(columns, descriptors, accumulate_flag)                                        \
  if constexpr (kColumns == columns) {                                                                   \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " accumulate_flag                                        \
                 ", 0; "                                                                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #columns                                            \
                 "k32.f32.e4m3.e4m3 {" GRAFT_REGISTERS_##columns "}, " descriptors ", p, 1, 1;}"         \
                 : GRAFT_OPERANDS_##columns                                                              \
                 : "l"(CompleteDescriptor(left)), "l"(CompleteDescriptor(right)), "r"(int{accumulate})); \
  }
#define GRAFT_WGMMA_FROM_REGISTERS(columns, operands)                                                       \
  if constexpr (kColumns == columns) {                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns                                               \
                 "k16.f32.bf16.bf16 {" GRAFT_REGISTERS_##columns "}, " operands ", 1, 1, 1, 1;"             \
                 : GRAFT_OPERANDS_##columns                                                                 \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(CompleteDescriptor(right))); \
  }

// The operands of a ragged copy. NvidiaRuntime::CreateRaggedTensorMap explains the two row coordinates.
#define GRAFT_TILE_OPERANDS                                                                            \
  "l"(&map), "r"(tile.column), "r"(tile.head), "r"(kTileRows - tile.rows.count), "r"(tile.rows.end()), \
      "r"(SharedAddress(shared))

namespace graft::cuda {

GRAFT_DEVICE uint32_t SharedAddress(const void* shared) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

GRAFT_DEVICE int GetWarpgroupIndex() {
  return __shfl_sync(0xffffffffU, static_cast<int>(threadIdx.x / 128), 0);
}
GRAFT_DEVICE void SyncWarp() { __syncwarp(); }
GRAFT_DEVICE void SyncCluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

GRAFT_DEVICE void SyncNamedBarrier(int id, int thread_count) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(thread_count) : "memory");
}

GRAFT_DEVICE void ArriveAtNamedBarrier(int id, int thread_count) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(thread_count) : "memory");
}

template <int kCount>
GRAFT_DEVICE void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
GRAFT_DEVICE void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

GRAFT_DEVICE void InitBarrier(Barrier& barrier, int arrival_count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(
                   SharedAddress(&barrier)),
               "r"(arrival_count)
               : "memory");
}

GRAFT_DEVICE void ArriveAtBarrier(Barrier& barrier, int block_rank) {
  asm volatile(
      "{.reg .b32 address; mapa.shared::cluster.u32 address, %0, %1; "
      "mbarrier.arrive.shared::cluster.b64 _, [address];}" ::"r"(SharedAddress(&barrier)),
      "r"(block_rank)
      : "memory");
}

GRAFT_DEVICE void ArriveAndExpectBytes(Barrier& barrier, int byte_count) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(SharedAddress(&barrier)),
               "r"(byte_count)
               : "memory");
}

GRAFT_DEVICE void WaitForBarrier(Barrier& barrier, int parity) {
  asm volatile(
      "{.reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra "
      "retry;}" ::"r"(SharedAddress(&barrier)),
      "r"(parity)
      : "memory");
}

GRAFT_DEVICE void AcquireTensorMap(const TensorMap& map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(&map) : "memory");
}

template <int kBlockCount>
GRAFT_DEVICE void LoadTile(const TensorMap& map, int row, int column, void* shared, Barrier& barrier) {
  if constexpr (kBlockCount == 1) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%3], [%0, {%1, %2}], "
        "[%4];" ::"l"(&map),
        "r"(column), "r"(row), "r"(SharedAddress(shared)), "r"(SharedAddress(&barrier))
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%3], [%0, {%1, %2}], [%4], %5;" ::"l"(&map),
        "r"(column), "r"(row), "r"(SharedAddress(shared)), "r"(SharedAddress(&barrier)),
        "h"(uint16_t{(1 << kBlockCount) - 1})
        : "memory");
  }
}

template <int kTileRows>
GRAFT_DEVICE void LoadRaggedTile(const TensorMap& map, RaggedTile tile, void* shared, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%5], [%0, {%1, %2, %3, %4}], [%6];" ::GRAFT_TILE_OPERANDS,
      "r"(SharedAddress(&barrier))
      : "memory");
}

template <int kTileRows>
GRAFT_DEVICE void StoreRaggedTile(const TensorMap& map, RaggedTile tile, const void* shared) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5]; "
      "cp.async.bulk.commit_group;" ::GRAFT_TILE_OPERANDS
      : "memory");
}

template <int kPending>
GRAFT_DEVICE void WaitForTileStores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

GRAFT_DEVICE void FenceAsyncProxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

GRAFT_DEVICE uint32_t PackFloat8(const std::array<float, 4>& values) {
  uint32_t codes;
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, "
      "%3; "
      "mov.b32 %0, {low, high};}"
      : "=r"(codes)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return codes;
}

GRAFT_DEVICE void StoreMatrices(const Words& words, void* shared_row) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(SharedAddress(shared_row)),
      "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
      : "memory");
}

// In a cluster, the upper bits of a shared address are the block's rank.
GRAFT_DEVICE uint32_t GetSharedOffset(const void* shared) { return SharedAddress(shared) % (1U << 18); }

// The high word selects the 128-byte swizzle, with 1,024 bytes from each eight rows to the next.
GRAFT_DEVICE uint64_t CompleteDescriptor(MatrixDescriptor descriptor) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | descriptor;
}

GRAFT_DEVICE void BeginWgmmaBatch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GRAFT_DEVICE void CommitWgmmaBatch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
GRAFT_DEVICE void WaitForWgmmaBatches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

GRAFT_DEVICE void FenceRegister(float& value) { asm volatile("" : "+f"(value)::"memory"); }
GRAFT_DEVICE void FenceRegister(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

template <int kColumns, Major kRightMajor>
GRAFT_DEVICE void Wgmma(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums) {
  GRAFT_WGMMA_FROM_SHARED(64, "%32, %33", "%34", "%35")
  GRAFT_WGMMA_FROM_SHARED(128, "%64, %65", "%66", "%67")
  GRAFT_WGMMA_FROM_SHARED(256, "%128, %129", "%130", "%131")
}

template <int kColumns>
GRAFT_DEVICE void WgmmaFloat8(MatrixDescriptor left, MatrixDescriptor right, bool accumulate, Sums* sums) {
  GRAFT_WGMMA_FLOAT8(128, "%64, %65", "%66")
  GRAFT_WGMMA_FLOAT8(256, "%128, %129", "%130")
}

template <int kColumns>
GRAFT_DEVICE void Wgmma(const Words& left, MatrixDescriptor right, Sums* sums) {
  GRAFT_WGMMA_FROM_REGISTERS(64, "{%32, %33, %34, %35}, %36")
  GRAFT_WGMMA_FROM_REGISTERS(128, "{%64, %65, %66, %67}, %68")
  GRAFT_WGMMA_FROM_REGISTERS(256, "{%128, %129, %130, %131}, %132")
}

}  // namespace graft::cuda
