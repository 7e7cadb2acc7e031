// The primitives on the host, as the PTX ISA defines them, and so every kernel.

#include <cstring>

#include "common/files.h"
#include "kernels/cuda/run.cuh"
#include "tests/cuda/emulator.h"
#include "tests/cuda/hopper_primitives.h"
#include "tests/cuda/warp_operations.h"

namespace graft {
namespace cuda {
namespace {

template <bool kTransposed>
Words EmulateLoadMatrices(const void* shared_row) {
  struct Operands {
    const BFloat16* row;
    Words words;
  };
  RequireShared(shared_row);
  Operands own{static_cast<const BFloat16*>(shared_row), {}};
  WaitForWarp(&own, [](const WarpOperands& warp) {
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        const auto element = [&](int along) -> uint32_t {
          return OfLane<Operands>(warp, 8 * matrix + (kTransposed ? along : lane / 4))
              .row[kTransposed ? lane / 4 : along]
              .bits;
        };
        OfLane<Operands>(warp, lane).words[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
      }
    }
  });
  return own.words;
}

}  // namespace

template <typename Kernel>
void Start(Runtime& runtime, int64_t blocks, int shared_bytes, const Kernel& kernel) {
  static_assert(sizeof kernel <= 4096 && std::is_trivially_copyable_v<Kernel>);
  ClusterShape shape{.block_count = 1, .block_threads = Kernel::kThreads, .shared_bytes = shared_bytes};
  if constexpr (HopperKernel<Kernel>) {
    Require(runtime.is_hopper(), "a Hopper kernel on another GPU");
    shape.block_count = Kernel::kClusterSize;
  }
  static_cast<Emulator&>(runtime).Launch(blocks, shape, kernel);
}

int ThreadIndex() { return CurrentThread().index; }
int BlockIndex() { return CurrentThread().block; }
std::byte* SharedMemory() { return CurrentThread().shared.data(); }

void SyncThreads(std::source_location where) {
  static const std::string skipped = Environment("GRAFT_SKIP_BARRIER");
  if (skipped.empty() || !fmt::format("{}:{}", where.file_name(), where.line()).ends_with("/" + skipped))
    ArriveAtThreadBarrier(0, GetClusterShape().block_threads, /*wait=*/true);
}

Words LoadWords(const void* from) {
  RequireAligned(from);
  Words words;
  std::memcpy(words.data(), from, sizeof words);
  return words;
}

void StoreWords(const Words& words, void* to) {
  RequireAligned(to);
  std::memcpy(to, words.data(), sizeof words);
}

void CopyAsync(const void* from, void* shared, bool exists) {
  RequireShared(shared);
  std::memset(shared, 0xff, sizeof(Words));
  CurrentThread().copies.open.push_back({exists ? from : nullptr, shared});
}

void CommitCopies() { CurrentThread().copies.Commit(); }

template <int kPending>
void AwaitCopies() {
  CurrentThread().copies.Await(kPending, [](const PendingCopy& copy) {
    StoreWords(copy.from == nullptr ? Words{} : LoadWords(copy.from), copy.to);
  });
}

float Reciprocal(float x) { return 1 / x; }
float Exp2(float x) { return std::exp2(x); }

uint32_t PackPair(float first, float second) {
  return BFloat16(first).bits | uint32_t{BFloat16(second).bits} << 16;
}

float ShuffleXor(float value, int lane_mask) {
  struct Operands {
    float given, received;
    int mask;
  };
  Operands own{value, 0, lane_mask};
  WaitForWarp(&own, [](const WarpOperands& warp) {
    for (int lane = 0; lane < kWarp; ++lane) {
      auto& operands = OfLane<Operands>(warp, lane);
      operands.received = OfLane<Operands>(warp, lane ^ operands.mask).given;
    }
  });
  return own.received;
}

Words LoadMatrices(const void* shared_row) { return EmulateLoadMatrices<false>(shared_row); }
Words LoadMatricesTransposed(const void* shared_row) { return EmulateLoadMatrices<true>(shared_row); }

void MultiplyAdd(const Words& a, uint32_t b_low, uint32_t b_high, Sums& sums) {
  struct Operands {
    Words a;
    std::array<uint32_t, 2> b;
    Sums* sums;
  };
  Operands own{a, {b_low, b_high}, &sums};
  WaitForWarp(&own, [](const WarpOperands& warp) {
    Block<16> left;
    Block<8> right;
    for (int lane = 0; lane < kWarp; ++lane) {
      const auto& operands = OfLane<Operands>(warp, lane);
      PutLeft(operands.a, lane, left);
      for (int i = 0; i < 4; ++i)
        right[lane % 4 * 2 + i % 2 + (i < 2 ? 0 : 8)][lane / 4] = HalfOf(operands.b[i / 2], i % 2);
    }
    AddProduct(left, right, [&](int lane) { return OfLane<Operands>(warp, lane).sums; });
  });
}

}  // namespace cuda

void CudaDevice::Run(const ops::Op& op) { cuda::RunOp(*this, op); }

}  // namespace graft
