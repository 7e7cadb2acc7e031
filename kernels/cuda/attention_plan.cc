#include "kernels/cuda/attention_plan.h"

#include <algorithm>
#include <queue>

namespace graft::cuda {
namespace {

TokenRun QueriesOf(const ops::Segment& segment) {
  return {segment.queries, segment.first_query_position(), segment.causal ? 1 : 0};
}
TokenRun KeysOf(const ops::Segment& segment) { return {segment.keys, segment.position}; }

// Adds a task in head 0 with no partners yet.
TokenRun AddTask(const TokenRun& own, AttentionPlan& plan) {
  plan.tasks.push_back({.own = own, .partners = {static_cast<int>(plan.partners.size()), 0}});
  return own;
}

// Gives the last task the part of `run` from position `first` to position `last`.
void AddPartner(const AttentionPlanKey& key, const TokenRun& run, int first, int last, AttentionPlan& plan) {
  first = std::max(first, run.position);
  last = std::min(last, run.last_position());
  if (first > last) return;
  plan.partners.push_back(run.Part(first - run.position, last - first + 1));
  const int head_count = key.resident_side == ResidentSide::kKeys ? key.shape.group() : 1;
  plan.tasks.back().step_count += head_count * DivideUp(last - first + 1, key.step_rows);
  ++plan.tasks.back().partners.count;
}

int GetMaxDistance(const ops::AttentionShape& shape) { return shape.window > 0 ? shape.window - 1 : kFar; }

AttentionPlan PlanQueryTiles(const AttentionPlanKey& key) {
  AttentionPlan plan;
  for (int index = 0; index < std::ssize(key.segments); ++index) {
    const TokenRun all = QueriesOf(key.segments[index]);
    for (int offset = 0; offset < all.rows.count; offset += key.tile_rows) {
      const TokenRun queries = AddTask(all.Part(offset, key.tile_rows), plan);
      for (int seen = index; seen >= 0; seen = key.segments[seen].parent) {
        AddPartner(key, KeysOf(key.segments[seen]), queries.position - GetMaxDistance(key.shape),
                   queries.causal != 0 ? queries.last_position() : kFar, plan);
      }
    }
  }
  return plan;
}

AttentionPlan PlanKeyTiles(const AttentionPlanKey& key) {
  std::vector<std::vector<TokenRun>> readers(key.segments.size());
  for (int index = 0; index < std::ssize(key.segments); ++index) {
    for (int seen = index; seen >= 0; seen = key.segments[seen].parent)
      readers[seen].push_back(QueriesOf(key.segments[index]));
  }
  AttentionPlan plan;
  for (size_t index = 0; index < key.segments.size(); ++index) {
    const TokenRun all = KeysOf(key.segments[index]);
    for (int offset = 0; offset < all.rows.count; offset += key.tile_rows) {
      const TokenRun keys = AddTask(all.Part(offset, key.tile_rows), plan);
      for (const TokenRun& queries : readers[index]) {
        AddPartner(key, queries, queries.causal != 0 ? keys.position : 0,
                   keys.last_position() + GetMaxDistance(key.shape), plan);
      }
    }
  }
  return plan;
}

// Repeats `tiles` for every head. The heads are taken a few at a time, so that the streamed tokens stay in
// the L2 cache, and within those the longest tasks come first, so that the blocks end together.
std::vector<AttentionTask> RepeatForHeads(const AttentionPlanKey& key, std::vector<AttentionTask> tiles) {
  constexpr int kKeyHeadsAtOnce = 2;
  const int heads_per_key_head = key.resident_side == ResidentSide::kKeys ? 1 : key.shape.group();
  const int head_count = key.shape.key_heads * heads_per_key_head;
  const int heads_at_once = kKeyHeadsAtOnce * heads_per_key_head;
  std::ranges::stable_sort(tiles, std::greater(), &AttentionTask::step_count);
  std::vector<AttentionTask> tasks;
  tasks.reserve(tiles.size() * head_count);
  for (int first_head = 0; first_head < head_count; first_head += heads_at_once) {
    for (const AttentionTask& tile : tiles) {
      for (int head = first_head; head < std::min(head_count, first_head + heads_at_once); ++head)
        tasks.emplace_back(tile).head = head;
    }
  }
  return tasks;
}

// Gives each task in turn to the block with the least work so far, and sorts the tasks by block.
void AssignToBlocks(int block_count, AttentionPlan& plan) {
  using Load = std::pair<int, int>;  // Steps, and the block's index.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int block = 0; block < block_count; ++block) loads.emplace(0, block);
  std::vector<std::vector<AttentionTask>> assigned(block_count);
  for (const AttentionTask& task : plan.tasks) {
    const auto [step_count, block] = loads.top();
    loads.pop();
    loads.emplace(step_count + task.step_count + 1, block);  // Storing the result takes about one step.
    assigned[block].push_back(task);
  }
  plan.tasks.clear();
  for (const std::vector<AttentionTask>& tasks : assigned) {
    plan.block_tasks.push_back({static_cast<int>(plan.tasks.size()), static_cast<int>(tasks.size())});
    plan.tasks.append_range(tasks);
  }
}

}  // namespace

AttentionPlan PlanAttention(const AttentionPlanKey& key) {
  AttentionPlan plan = key.resident_side == ResidentSide::kQueries ? PlanQueryTiles(key) : PlanKeyTiles(key);
  plan.tasks = RepeatForHeads(key, std::move(plan.tasks));
  const auto task_count = static_cast<int>(plan.tasks.size());
  if (0 < key.persistent_block_count && key.persistent_block_count < task_count) {
    AssignToBlocks(key.persistent_block_count, plan);
  } else {
    for (int index = 0; index < task_count; ++index) plan.block_tasks.push_back({index, 1});
  }
  return plan;
}

}  // namespace graft::cuda
