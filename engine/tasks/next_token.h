#pragma once

#include <numeric>

#include "engine/tasks/task.h"

namespace graft {

inline double SumOf(std::span<const float> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// The mean loss over the supervised tokens, each predicted from those before it.
class NextTokenTask : public Task {
 public:
  explicit NextTokenTask(const v1::JobSpec& spec)
      : smoothing_(static_cast<float>(spec.train().label_smoothing())) {}

  void Add(const Example& example, uint64_t key, const RoundSize& round, Chunk& chunk) const override {
    chunk.AddExample(example, key, static_cast<float>(round.per_token()), Smoothing(round));
  }

  void Score(const Scored& scored, const RoundSize& round, Tally& tally, Feedback&) const override {
    tally[0] += SumOf(scored.losses) * round.per_token();
  }

 protected:
  float Smoothing(const RoundSize& round) const { return round.training ? smoothing_ : 0; }

 private:
  float smoothing_;
};

}  // namespace graft
