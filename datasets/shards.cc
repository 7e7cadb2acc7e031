#include "datasets/shards.h"

#include <numeric>
#include <utility>

#include "common/error.h"
#include "datasets/order.h"

namespace graft {
namespace {

v1::Shard OutlineOf(const v1::Examples& all, int rank, int ranks) {
  v1::Shard outline;
  outline.set_rank(rank);
  outline.set_ranks(ranks);
  for (int index = 0; index < CountOf(all); ++index) {
    outline.add_lengths(ExampleAt(all, index).length());
    outline.add_supervised_tokens(ExampleAt(all, index).supervised_tokens());
  }
  return outline;
}

void Fill(const v1::Examples& all, const std::vector<bool>& needed, v1::Shard& shard) {
  for (int index = 0; index < CountOf(all); ++index) {
    if (!needed[index]) continue;
    shard.add_indices(index);
    Append(ExampleAt(all, index), *shard.mutable_examples());
  }
}

// Which rank takes each of some examples, and how many tokens that gives each rank.
struct Split {
  // The longest example first, each to the rank with the fewest tokens so far.
  Split(std::vector<int> example_lengths, int ranks)
      : lengths(std::move(example_lengths)), rank_of(lengths.size()), tokens(ranks) {
    std::vector<size_t> order(lengths.size());
    std::ranges::iota(order, size_t{0});
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return lengths[i]; });
    for (const size_t i : order) {
      rank_of[i] = std::ranges::min_element(tokens) - tokens.begin();
      tokens[rank_of[i]] += lengths[i];
    }
  }

  // Exchanges two examples wherever that brings their ranks closer. Returns whether any did.
  bool Improve() {
    bool improved = false;
    for (size_t i = 0; i < lengths.size(); ++i) {
      for (size_t j = 0; j < lengths.size(); ++j) {
        const int moved = lengths[i] - lengths[j];
        if (moved <= 0 || moved >= tokens[rank_of[i]] - tokens[rank_of[j]]) continue;
        tokens[rank_of[i]] -= moved;
        tokens[rank_of[j]] += moved;
        std::swap(rank_of[i], rank_of[j]);
        improved = true;
      }
    }
    return improved;
  }

  std::vector<int> lengths;
  std::vector<size_t> rank_of;
  std::vector<int64_t> tokens;
};

}  // namespace

std::vector<int> ShareOf(std::span<const int> batch, const v1::Shard& shard) {
  constexpr size_t kImprovedLimit = 64;  // A larger batch comes out even by itself.
  std::vector<int> lengths(batch.size());
  std::ranges::transform(batch, lengths.begin(), [&](int index) { return shard.lengths(index); });
  Split split(std::move(lengths), shard.ranks());
  while (batch.size() <= kImprovedLimit && split.Improve()) continue;
  std::vector<int> share;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (std::cmp_equal(split.rank_of[i], shard.rank())) share.push_back(batch[i]);
  }
  return share;
}

Example ExampleAt(const v1::Shard& shard, int index) {
  const auto found = std::ranges::lower_bound(shard.indices(), index);
  if (found == shard.indices().end() || *found != index)
    throw Error("example {} is not in this rank's shard", index);
  return ExampleAt(shard.examples(), static_cast<int>(found - shard.indices().begin()));
}

std::vector<int> AllIndices(const v1::Shard& shard) {
  std::vector<int> indices(shard.lengths_size());
  std::ranges::iota(indices, 0);
  return indices;
}

std::vector<bool> NeededToTrain(const v1::Shard& outline, const v1::TrainSpec& train, int64_t position,
                                int64_t updates) {
  const int count = outline.lengths_size();
  const int64_t end = DataOrder::PositionAfter(updates, position, count, train.batch_size());
  // Over many epochs a rank meets nearly every example, and finding the exceptions is not worth the time.
  const bool everything = (end - position) / count >= int64_t{4} * outline.ranks();
  std::vector<bool> needed(count, everything);
  DataOrder order(count, train.shuffle(), train.seed());
  while (!everything && position < end) {
    const std::vector<int> batch = order.BatchAt(position, train.batch_size());
    for (const int index : ShareOf(batch, outline)) needed[index] = true;
    position += std::ssize(batch);
  }
  return needed;
}

std::vector<bool> NeededToEvaluate(const v1::Shard& outline) {
  std::vector<bool> needed(outline.lengths_size());
  for (const int index : ShareOf(AllIndices(outline), outline)) needed[index] = true;
  return needed;
}

v1::Shard TrainingShard(const v1::Examples& all, const v1::TrainSpec& train, int64_t position,
                        int64_t updates, int rank, int ranks) {
  v1::Shard shard = OutlineOf(all, rank, ranks);
  Fill(all, NeededToTrain(shard, train, position, updates), shard);
  return shard;
}

v1::Shard HeldOutShard(const v1::Examples& all, int rank, int ranks) {
  v1::Shard shard = OutlineOf(all, rank, ranks);
  Fill(all, NeededToEvaluate(shard), shard);
  return shard;
}

}  // namespace graft
