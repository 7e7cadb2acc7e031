#pragma once

#include "kernels/cuda/attention_tiles.cuh"

namespace graft::cuda {

// The attention pipeline for any GPU and any alignment. A block runs one task, loads two stages in turn with
// cp.async, and multiplies synchronously with mma. attention_tiles.cuh describes the interface.
template <typename T>
class MmaAttentionPipeline : public T {
 public:
  static constexpr int kThreads = T::kWarpgroups * kGroupThreads;

  struct Parameters {
    Parameters(CudaDevice& device, const ops::Attention& op, const AttentionInputs& attention_inputs)
        : inputs(attention_inputs), plan(StageAttentionPlan<T>(device, op, 0)) {}

    AttentionInputs inputs;
    StagedAttentionPlan plan;
  };

  struct Shared {
    std::array<typename T::ResidentTile, T::kResidentTiles> resident;
    std::array<std::array<typename T::StepTile, 2>, 2> stages;
    std::array<std::array<QuerySummary, T::kStreamsQueries ? T::kStepRows : 0>, 2> summaries;
  };

  template <typename Body>
  static GRAFT_DEVICE void Run(const Parameters& parameters, Body body) {
    const AttentionTask task = parameters.plan.tasks[BlockIndex()];
    MmaAttentionPipeline pipeline(parameters, task);
    body(pipeline, task);
    AwaitCopies<0>();
  }

  GRAFT_DEVICE AttentionStep AcquireStep() {
    AwaitCopies<0>();
    SyncThreads();  // This stage has landed, and every warp has left the other one.
    const AttentionStep step = next_step_;
    LoadNextStep();
    return step;
  }
  GRAFT_DEVICE void ReleaseStep(const AttentionStep&) {}
  GRAFT_DEVICE void ReleaseResident() {}

  GRAFT_DEVICE float GetLog2Sum(const AttentionStep& step, int row) const {
    return shared_.summaries[step.stage][row].log2_sum;
  }
  GRAFT_DEVICE float GetMean(const AttentionStep& step, int row) const {
    return shared_.summaries[step.stage][row].mean;
  }

  GRAFT_DEVICE void StartScores(int index, const AttentionStep& step, T::Scores& scores) const {
    scores = {};
    GRAFT_UNROLL
    for (int k = 0; k < T::kHeadSize; k += 16)
      MultiplyStep(shared_.resident[index].Left(WarpRow(), k), shared_.stages[step.stage][index], k, true,
                   scores);
  }

  GRAFT_DEVICE void StartWeightedSum(const T::Weights& weights, int index, const AttentionStep& step,
                                     T::HeadSums& sums) const {
    GRAFT_UNROLL
    for (int k = 0; k < T::kStepRows; k += 16)
      MultiplyStep(weights[k / 16], shared_.stages[step.stage][index], k, false, sums);
  }

  template <int kLater = 0, size_t kStrips>
  static GRAFT_DEVICE void WaitFor(std::array<Sums, kStrips>&) {}

 private:
  GRAFT_DEVICE MmaAttentionPipeline(const Parameters& parameters, const AttentionTask& task)
      : inputs_(parameters.inputs),
        shared_(*reinterpret_cast<Shared*>(SharedMemory())),
        cursor_(parameters.plan.partners, task, inputs_.shape) {
    GRAFT_UNROLL
    for (int index = 0; index < T::kResidentTiles; ++index) {
      shared_.resident[index].template Fetch<kThreads>(
          GetHead(inputs_.resident[index], task.own, task.head, inputs_.shape.head_size));
    }
    LoadNextStep();
  }

  GRAFT_DEVICE void LoadNextStep() {
    if (!cursor_.done()) {
      next_step_ = {cursor_.tokens(), next_step_.stage ^ 1};
      const Range rows = next_step_.tokens.rows;
      GRAFT_UNROLL
      for (int index = 0; index < 2; ++index) {
        shared_.stages[next_step_.stage][index].template Fetch<kThreads>(
            GetHead(inputs_.streamed[index], next_step_.tokens, cursor_.head(), inputs_.shape.head_size));
      }
      if constexpr (T::kStreamsQueries) {
        if (const int row = ThreadIndex(); row < T::kStepRows) {
          CopyAsync(inputs_.summaries + (rows.begin + row) * inputs_.shape.heads + cursor_.head(),
                    &shared_.summaries[next_step_.stage][row], row < rows.count);
        }
      }
      cursor_.Advance();
    }
    CommitCopies();
  }

  const AttentionInputs& inputs_;
  Shared& shared_;
  PartnerCursor<T> cursor_;
  AttentionStep next_step_{};
};

}  // namespace graft::cuda
