#pragma once

#include <vector>

#include "kernels/ops.h"

// Turns a forest of segments into the tables that the attention kernels walk.
namespace graft::cuda {

inline constexpr int kFar = 1 << 29;  // Further than any two positions are apart.

// Consecutive queries, or consecutive keys.
struct alignas(16) TokenRun {
  Range rows;
  int position = 0;  // Of the first.
  int causal = 1;    // For queries. With a bool, kernels would copy the padding byte by byte.

  constexpr int last_position() const { return position + rows.count - 1; }
  constexpr TokenRun Part(int offset, int limit) const {
    return {{rows.begin + offset, rows.count - offset < limit ? rows.count - offset : limit},
            position + offset,
            causal};
  }
};

// The side whose tokens stay in a block's shared memory while the other side's are streamed past them.
enum class ResidentSide { kQueries, kKeys };

// One tile of resident tokens in one head: a query head, or a key head if the keys are resident.
struct AttentionTask {
  TokenRun own;
  Range partners;  // The runs on the other side that `own` meets. None is empty or wholly masked.
  int head;
  int step_count;  // Of `step_rows` streamed tokens each, over all the heads that are streamed.
};

// Everything that a plan depends on. All the layers of a pass usually have the same.
struct AttentionPlanKey {
  std::vector<ops::Segment> segments;
  ops::AttentionShape shape;
  ResidentSide resident_side;
  int tile_rows, step_rows;
  int persistent_block_count;  // 0 gives each task a block of its own.

  bool operator==(const AttentionPlanKey&) const = default;
};

struct AttentionPlan {
  std::vector<AttentionTask> tasks;
  std::vector<TokenRun> partners;
  std::vector<Range> block_tasks;  // For each block, the tasks that it runs in order.
};

// The tables of an AttentionPlan in device memory.
struct StagedAttentionPlan {
  const AttentionTask* tasks;
  const TokenRun* partners;
  const Range* block_tasks;
  int block_count;
};

AttentionPlan PlanAttention(const AttentionPlanKey& key);

}  // namespace graft::cuda
