#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/tasks/task.h"
#include "engine/teacher.h"

namespace graft {

// The model less a job's own methods, and its loss on each branch of the examples that it has met.
struct ReferenceModel {
  // Copies the adapters that `adapter` is on top of, if it is not null.
  ReferenceModel(Device& device, FrozenModel& model, const v1::Job& job, const Adapter* adapter);

  std::optional<Adapter> beneath;
  std::unordered_map<const int32_t*, std::vector<double>> losses;  // By where the example's ids are.
};

// One rank's share of an update or an evaluation, worked through a few chunks at a time. Chunks refer to it.
class Round {
 public:
  struct Setting {
    const Task& task;
    const Adapter* adapter;     // Null for the bare base.
    ReferenceModel* reference;  // If the task needs one.
    const ModelSpec& model;
    int row_limit;
    const Teacher* teacher = nullptr;
  };

  // With a key for its dropout it is an update, of the examples `batch`. `shard` must outlive it.
  Round(const Setting& setting, const v1::Shard& shard, std::span<const int> batch,
        std::optional<uint64_t> key);
  Round(const Round&) = delete;

  bool complete() const { return done_ == examples_.size(); }
  // Whether the next chunks need gradients.
  bool trains() const { return size_.training && unreferenced_.empty(); }

  // Replaces Setting::row_limit for the chunks that have not been absorbed.
  void SetRowLimit(int row_limit);
  // The same until Absorb or SetRowLimit is called. Requires that it is not complete.
  std::span<const Chunk> NextChunks();
  void AddTo(Batch& batch);
  // Takes the result of a pass over `batch`.
  void Absorb(const Batch& batch, std::span<const float> result);

  const RoundSize& size() const { return size_; }
  const Tally& tally() const { return tally_; }

 private:
  const Adapter* adapter() const;
  void PlanReferenceChunks();
  void PlanOwnChunk();
  Feedback Score(Outputs outputs, Tally& tally) const;

  Setting setting_;
  RoundSize size_;
  std::vector<Example> examples_;
  std::vector<uint64_t> keys_;
  size_t done_ = 0;
  std::vector<Example> unreferenced_;  // The reference runs on these first, from the back.
  Tally tally_;

  std::vector<Chunk> chunks_;       // Empty until they are asked for.
  std::vector<int> target_counts_;  // Of each example of its own chunk.
  size_t first_member_ = 0;
};

// From each target's, of an example whose stem is not supervised.
std::vector<double> BranchLosses(const Example& example, std::span<const float> losses);

v1::Evaluation Measure(const Task& task, const Tally& tally);

}  // namespace graft
