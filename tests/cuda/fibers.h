#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

// The threads of one emulated cluster of blocks.
namespace graft::cuda {

// Ends the program, as a fault on a GPU ends the context.
void Require(bool holds, const char* otherwise);

struct ClusterShape {
  int block_count;
  int block_threads;
  int shared_bytes;  // Of each block.
};

// Runs cluster number `index` to its end. With `backward`, the last warps and lanes are scheduled first.
void RunCluster(int index, ClusterShape shape, bool backward, const std::function<void()>& kernel);

// The rest is for code inside a kernel.

struct PendingCopy {
  const void* from;  // Null for zeros.
  void* to;
};

struct PendingProduct {
  std::optional<uint32_t> left_offset;  // In shared memory, in bytes.
  std::array<uint32_t, 4> left_words;
  uint32_t right_offset;
  bool transposed, accumulate, is_float8;
  std::array<float, 4>* sums;
};

// Work that is started in batches, and done when they are awaited.
template <typename Work>
struct Batches {
  void Commit() { committed.push_back(std::exchange(open, {})); }
  void Await(size_t pending, const auto& finish) {
    for (; committed.size() > pending; committed.pop_front()) {
      for (Work& work : committed.front()) finish(work);
    }
  }

  std::vector<Work> open;
  std::deque<std::vector<Work>> committed;
};

struct ThreadState {
  int block = 0;
  int index = 0;
  std::span<std::byte> shared;
  Batches<PendingCopy> copies;
  Batches<PendingProduct> products;
  Batches<std::function<void()>> tile_stores;
};

ThreadState& CurrentThread();

const ClusterShape& GetClusterShape();
// The address in the cluster's block number `block_rank` that corresponds to `address` in this block.
std::byte* MapToBlock(const void* address, int block_rank);

// Lets other threads run until `is_ready` returns true. It may be called on the scheduler's stack.
void WaitUntil(const std::function<bool()>& is_ready);

// Barriers that count threads: 0 is SyncThreads, 1 to 15 are the block's named ones, and this is the
// cluster's.
inline constexpr int kClusterBarrier = 16;
void ArriveAtThreadBarrier(int id, int thread_count, bool wait);

// Waits for all 32 lanes. Then `exchange` is called once, with every lane's `operands`.
using WarpOperands = std::array<void*, 32>;
void WaitForWarp(void* operands, void (*exchange)(const WarpOperands&));

}  // namespace graft::cuda
