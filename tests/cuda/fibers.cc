#include "tests/cuda/fibers.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstdlib>

namespace graft::cuda {
namespace {

enum class Wait { kNothing, kWarp, kCondition, kNextKernel };

// Fibers are made once, and each runs one kernel after another.
struct Thread : ThreadState {
  boost::context::fiber self, scheduler;
  const std::function<void()>* kernel = nullptr;
  Wait waits_for = Wait::kNextKernel;
  const std::function<bool()>* is_ready = nullptr;
  void* operands = nullptr;
  void (*exchange)(const WarpOperands&) = nullptr;
};

struct ThreadBarrier {
  int arrival_count = 0;
  int phase = 0;
};

constexpr int kMaxClusterSize = 2;
constexpr int kBlockMemoryBytes = 228 << 10;

struct Cluster {
  alignas(1024) std::array<std::byte, size_t{kMaxClusterSize} * kBlockMemoryBytes> memory;
  std::array<std::array<ThreadBarrier, kClusterBarrier + 1>, kMaxClusterSize> barriers;
  ClusterShape shape;
};

Cluster current_cluster;
Thread* current_thread = nullptr;

void Yield(Wait reason) {
  Thread& thread = *current_thread;
  thread.waits_for = reason;
  thread.scheduler = std::move(thread.scheduler).resume();
}

void Resume(Thread& thread) {
  if (!thread.self) {
    thread.self =
        boost::context::fiber([&thread](boost::context::fiber&& scheduler) -> boost::context::fiber {
          thread.scheduler = std::move(scheduler);
          for (;; Yield(Wait::kNextKernel)) (*thread.kernel)();
        });
  }
  current_thread = &thread;
  thread.self = std::move(thread.self).resume();
}

// Runs a warp until none of its lanes can go on. Returns whether any could.
bool RunWarp(std::span<Thread> lanes, bool backward) {
  for (bool has_run = false;;) {
    for (size_t i = 0; i < lanes.size(); ++i) {
      Thread& lane = lanes[backward ? lanes.size() - 1 - i : i];
      if (lane.waits_for == Wait::kNothing || (lane.waits_for == Wait::kCondition && (*lane.is_ready)())) {
        Resume(lane);
        has_run = true;
      }
    }
    if (std::ranges::count(lanes, Wait::kWarp, &Thread::waits_for) < std::ssize(lanes)) return has_run;
    WarpOperands operands{};
    for (size_t i = 0; i < lanes.size(); ++i) {
      Require(lanes[i].exchange == lanes[0].exchange, "a warp's lanes diverged at a warp-wide instruction");
      operands[i] = lanes[i].operands;
      lanes[i].waits_for = Wait::kNothing;
    }
    lanes[0].exchange(operands);
  }
}

}  // namespace

void Require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "emulated GPU fault: %s\n", otherwise);
  std::_Exit(1);
}

void RunCluster(int index, ClusterShape shape, bool backward, const std::function<void()>& kernel) {
  constexpr int kGuardBytes = 1024;
  static std::vector<Thread> pool(1024);
  const int thread_count = shape.block_count * shape.block_threads;
  const std::span<Thread> threads = std::span(pool).first(thread_count);
  const auto get_memory = [&](int rank) {
    return std::span(current_cluster.memory)
        .subspan(rank * kBlockMemoryBytes, shape.shared_bytes + kGuardBytes);
  };
  current_cluster.shape = shape;
  current_cluster.barriers = {};
  for (int rank = 0; rank < shape.block_count; ++rank) std::ranges::fill(get_memory(rank), std::byte{0xff});
  for (int i = 0; i < thread_count; ++i) {
    const int rank = i / shape.block_threads;
    Thread& thread = threads[i];
    thread.block = index * shape.block_count + rank;
    thread.index = i % shape.block_threads;
    thread.shared = get_memory(rank).first(shape.shared_bytes);
    thread.copies.committed.clear();
    thread.kernel = &kernel;
    thread.waits_for = Wait::kNothing;
  }
  for (bool has_run = true; has_run;) {
    has_run = false;
    for (int first = 0; first < thread_count; first += 32)
      has_run |= RunWarp(threads.subspan(backward ? thread_count - 32 - first : first, 32), backward);
  }
  for (const Thread& thread : threads) {
    Require(thread.waits_for == Wait::kNextKernel, "a deadlock: a thread waits for others that never arrive");
    Require(thread.tile_stores.committed.empty(),
            "a thread exited before its tile stores had read shared memory");
  }
  for (int rank = 0; rank < shape.block_count; ++rank) {
    Require(std::ranges::count(get_memory(rank).last(kGuardBytes), std::byte{0xff}) == kGuardBytes,
            "a write past the end of shared memory");
  }
}

ThreadState& CurrentThread() { return *current_thread; }

const ClusterShape& GetClusterShape() { return current_cluster.shape; }

std::byte* MapToBlock(const void* address, int block_rank) {
  Require(block_rank < current_cluster.shape.block_count, "a block rank outside the cluster");
  const ptrdiff_t offset = static_cast<const std::byte*>(address) - current_thread->shared.data();
  return &current_cluster.memory[block_rank * kBlockMemoryBytes + offset];
}

void WaitUntil(const std::function<bool()>& is_ready) {
  if (is_ready()) return;
  current_thread->is_ready = &is_ready;
  Yield(Wait::kCondition);
}

void ArriveAtThreadBarrier(int id, int thread_count, bool wait) {
  const int rank = id == kClusterBarrier ? 0 : current_thread->block % current_cluster.shape.block_count;
  ThreadBarrier& barrier = current_cluster.barriers[rank][id];
  const int phase = barrier.phase;
  if (++barrier.arrival_count == thread_count) barrier = {0, phase + 1};
  if (!wait) return;
  // The last thread to arrive yields too, so that the warps go on in the scheduler's order.
  const std::function<bool()> has_completed = [&barrier, phase] { return barrier.phase != phase; };
  current_thread->is_ready = &has_completed;
  Yield(Wait::kCondition);
}

void WaitForWarp(void* operands, void (*exchange)(const WarpOperands&)) {
  current_thread->operands = operands;
  current_thread->exchange = exchange;
  Yield(Wait::kWarp);
}

}  // namespace graft::cuda
