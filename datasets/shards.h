#pragma once

#include <span>
#include <vector>

#include "datasets/examples.h"

// How a job's examples are divided among the ranks of a group. A job on one rank has the only shard.
namespace graft {

// The examples of `batch` that fall to the shard's rank, in their old order. The ranks' tokens are balanced.
std::vector<int> ShareOf(std::span<const int> batch, const v1::Shard& shard);

// The example with that index in the whole set. Throws if the shard lacks it.
Example ExampleAt(const v1::Shard& shard, int index);

// 0, 1, ... for every example of the whole set.
std::vector<int> AllIndices(const v1::Shard& shard);

// Which examples a rank needs for the `updates` that follow `position`, and to evaluate its share. An outline
// is a shard that has no examples yet.
std::vector<bool> NeededToTrain(const v1::Shard& outline, const v1::TrainSpec& train, int64_t position,
                                int64_t updates);
std::vector<bool> NeededToEvaluate(const v1::Shard& outline);

// Shards with those examples, of a set that is in memory.
v1::Shard TrainingShard(const v1::Examples& all, const v1::TrainSpec& train, int64_t position,
                        int64_t updates, int rank = 0, int ranks = 1);
v1::Shard HeldOutShard(const v1::Examples& all, int rank = 0, int ranks = 1);

}  // namespace graft
