#pragma once

#include "kernels/cuda/hopper/primitives.cuh"
#include "kernels/cuda/tiles.cuh"

// The parts of a warp-specialized kernel: one producer warp loads tiles into a ring of stages with TMA, and
// consumer warpgroups multiply them with wgmma.
namespace graft::cuda {

// The barriers of a ring, in shared memory.
template <int kStages>
struct RingBarriers {
  // `consumer_count` is the number of consumer warpgroups in the whole cluster.
  GRAFT_DEVICE void Init(int consumer_count) {
    for (int stage = 0; stage < kStages; ++stage) {
      InitBarrier(full[stage], 1);
      InitBarrier(empty[stage], consumer_count * kGroupThreads / kWarp);
    }
  }

  std::array<Barrier, kStages> full, empty;
};

// One thread's position in a ring.
template <int kStages, int kClusterSize = 1>
class RingCursor {
 public:
  GRAFT_DEVICE explicit RingCursor(RingBarriers<kStages>& barriers) : barriers_(barriers) {}

  // For the producer: returns the next stage, once every consumer has released it.
  GRAFT_DEVICE int AcquireEmpty() { return WaitAndAdvance(barriers_.empty, parity_ ^ 1); }
  // For the producer: hands `stage` to the consumers once loads of `byte_count` bytes have completed on the
  // returned barrier. The calling thread's earlier writes to shared memory are handed over with it.
  GRAFT_DEVICE Barrier& Publish(int stage, int byte_count) {
    ArriveAndExpectBytes(barriers_.full[stage], byte_count);
    return barriers_.full[stage];
  }

  // For whole consumer warps.
  GRAFT_DEVICE int AcquireFull() { return WaitAndAdvance(barriers_.full, parity_); }
  GRAFT_DEVICE void Release(int stage) {
    SyncWarp();
    if (Lane() < kClusterSize) ArriveAtBarrier(barriers_.empty[stage], Lane());
  }

 private:
  GRAFT_DEVICE int WaitAndAdvance(std::array<Barrier, kStages>& barriers, int parity) {
    const int stage = next_stage_;
    WaitForBarrier(barriers[stage], parity);
    next_stage_ = stage + 1 == kStages ? 0 : stage + 1;
    if (next_stage_ == 0) parity_ ^= 1;
    return stage;
  }

  RingBarriers<kStages>& barriers_;
  int next_stage_ = 0;
  int parity_ = 0;
};

// Calls consume(warpgroup index) on the block's first kConsumerCount warpgroups, and produce() on the first
// warp of the last one, which gives its registers to the others.
template <int kConsumerCount, typename Produce, typename Consume>
GRAFT_DEVICE void SpecializeWarps(Produce produce, Consume consume) {
  SyncCluster();
  const int warpgroup = GetWarpgroupIndex();
  if (warpgroup == kConsumerCount) {
    if constexpr (kConsumerCount == 2) ShrinkRegisters<40>();
    if (ThreadIndex() % kGroupThreads < kWarp) produce();
  } else {
    if constexpr (kConsumerCount == 2) GrowRegisters<232>();
    consume(warpgroup);
  }
}

// The wgmma operand that starts at (row, column) of `tile`. `row` is a multiple of 8.
template <int kRows, int kColumns>
GRAFT_DEVICE MatrixDescriptor DescribeOperand(const SharedTile<kRows, kColumns>& tile, unsigned row,
                                              unsigned column) {
  static_assert(kColumns % 64 == 0);
  constexpr unsigned kPanelUnits = kRows * 64 / kPack;
  const unsigned offset = column / 64 * kPanelUnits + (row * 64 + column % 64) / kPack;
  return GetSharedOffset(&tile) / 16 + (kPanelUnits << 16) + offset;
}

template <size_t kStrips>
GRAFT_DEVICE void FenceRegisters(std::array<Sums, kStrips>& sums) {
  ForEachSum(sums, [](float& sum, int, int) { FenceRegister(sum); });
}

}  // namespace graft::cuda
