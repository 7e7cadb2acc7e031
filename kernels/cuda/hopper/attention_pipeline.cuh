#pragma once

#include "kernels/cuda/attention_tiles.cuh"
#include "kernels/cuda/hopper/pipeline.cuh"

namespace graft::cuda {

// The attention pipeline for Hopper, after FlashAttention-3 (Shah et al., 2024). The blocks are persistent,
// so the producer loads the next task's tiles while the consumers finish this one's. Every matrix must be a
// WholeMatrix, and so must each head, which must reach into its last panel of 64 columns.
// attention_tiles.cuh describes the interface.
template <typename T, int kStages>
class HopperAttentionPipeline : public T {
 public:
  static constexpr int kClusterSize = 1;
  static constexpr int kThreads = (T::kWarpgroups + 1) * kGroupThreads;

  struct Parameters {
    Parameters(CudaDevice& device, const ops::Attention& op, const AttentionInputs& attention_inputs)
        : inputs(attention_inputs),
          plan(StageAttentionPlan<T>(device, op, device.runtime().multiprocessor_count())) {
      for (int index = 0; index < T::kResidentTiles; ++index)
        resident[index] =
            device.runtime().CreateRaggedTensorMap(inputs.resident[index], op.shape.head_size, T::kRows);
      for (int index = 0; index < 2; ++index) {
        streamed[index] =
            device.runtime().CreateRaggedTensorMap(inputs.streamed[index], op.shape.head_size, T::kStepRows);
      }
    }

    std::array<TensorMap, T::kResidentTiles> resident;
    std::array<TensorMap, 2> streamed;
    AttentionInputs inputs;
    StagedAttentionPlan plan;
  };

  struct Shared {
    std::array<typename T::ResidentTile, T::kResidentTiles> resident;
    std::array<std::array<typename T::StepTile, 2>, kStages> stages;
    AttentionTask task;
    std::array<TokenRun, kStages> step_tokens;
    std::array<std::array<float, T::kStreamsQueries ? T::kStepRows : 0>, kStages> log2_sums, means;
    RingBarriers<1> resident_barriers;
    RingBarriers<kStages> step_barriers;
  };

  template <typename Body>
  static GRAFT_DEVICE void Run(const Parameters& parameters, Body body) {
    Shared& shared = *reinterpret_cast<Shared*>(SharedMemory());
    if (ThreadIndex() == 0) {
      shared.resident_barriers.Init(T::kWarpgroups);
      shared.step_barriers.Init(T::kWarpgroups);
    }
    const Range tasks = parameters.plan.block_tasks[BlockIndex()];
    SpecializeWarps<T::kWarpgroups>(
        [&] {
          HopperAttentionPipeline pipeline(shared, 0);
          for (int index = tasks.begin; index < tasks.end(); ++index)
            pipeline.LoadTask(parameters, parameters.plan.tasks[index]);
        },
        [&](int consumer) {
          HopperAttentionPipeline pipeline(shared, consumer);
          for (int index = 0; index < tasks.count; ++index) {
            pipeline.resident_ring_.AcquireFull();
            const AttentionTask task = shared.task;
            body(pipeline, task);
          }
        });
  }

  GRAFT_DEVICE AttentionStep AcquireStep() {
    const int stage = step_ring_.AcquireFull();
    return {shared_.step_tokens[stage], stage};
  }
  GRAFT_DEVICE void ReleaseStep(const AttentionStep& step) { step_ring_.Release(step.stage); }
  GRAFT_DEVICE void ReleaseResident() { resident_ring_.Release(0); }

  GRAFT_DEVICE float GetLog2Sum(const AttentionStep& step, int row) const {
    return shared_.log2_sums[step.stage][row];
  }
  GRAFT_DEVICE float GetMean(const AttentionStep& step, int row) const {
    return shared_.means[step.stage][row];
  }

  GRAFT_DEVICE void StartScores(int index, const AttentionStep& step, T::Scores& scores) const {
    BeginWgmmaBatch();
    GRAFT_UNROLL
    for (int k = 0; k < T::kHeadSize; k += 16) {
      Wgmma<T::kStepRows, Major::kK>(DescribeOperand(shared_.resident[index], consumer_ * kGroupRows, k),
                                     DescribeOperand(shared_.stages[step.stage][index], 0, k), k > 0,
                                     scores.data());
    }
    CommitWgmmaBatch();
  }

  GRAFT_DEVICE void StartWeightedSum(T::Weights weights, int index, const AttentionStep& step,
                                     T::HeadSums& sums) const {
    GRAFT_UNROLL
    for (int word = 0; word < T::kStepRows / 4; ++word) FenceRegister(weights[word / 4][word % 4]);
    FenceRegisters(sums);
    BeginWgmmaBatch();
    GRAFT_UNROLL
    for (int k = 0; k < T::kStepRows; k += 16)
      Wgmma<T::kHeadSize>(weights[k / 16], DescribeOperand(shared_.stages[step.stage][index], k, 0),
                          sums.data());
    CommitWgmmaBatch();
  }

  template <int kLater = 0, size_t kStrips>
  static GRAFT_DEVICE void WaitFor(std::array<Sums, kStrips>& sums) {
    WaitForWgmmaBatches<kLater>();
    FenceRegisters(sums);
  }

  // Calls start_products(). Two consumers take turns in it, so that one computes its softmax while the tensor
  // cores run the other's products.
  template <typename StartProducts>
  GRAFT_DEVICE void TakeTurn(StartProducts start_products) {
    if constexpr (T::kWarpgroups == 2) {
      if (consumer_ == 1 && !has_taken_turn_) ArriveAtNamedBarrier(1, 2 * kGroupThreads);
      has_taken_turn_ = true;
      SyncNamedBarrier(1 + consumer_, 2 * kGroupThreads);
    }
    start_products();
    if constexpr (T::kWarpgroups == 2) ArriveAtNamedBarrier(2 - consumer_, 2 * kGroupThreads);
  }

 private:
  GRAFT_DEVICE HopperAttentionPipeline(Shared& shared, int consumer)
      : shared_(shared),
        consumer_(consumer),
        resident_ring_(shared.resident_barriers),
        step_ring_(shared.step_barriers) {}

  // The rest runs on the producer warp.

  GRAFT_DEVICE void LoadTask(const Parameters& parameters, const AttentionTask task) {
    PartnerCursor<T> cursor(parameters.plan.partners, task, parameters.inputs.shape);
    // The first step does not have to wait for the previous task's resident tiles.
    if (!cursor.done()) LoadStep(parameters, cursor);
    resident_ring_.AcquireEmpty();
    SyncWarp();
    if (Lane() == 0) {
      shared_.task = task;
      LoadTiles(parameters.resident, task.own.rows, task.head, shared_.resident,
                resident_ring_.Publish(0, sizeof shared_.resident));
    }
    while (!cursor.done()) LoadStep(parameters, cursor);
  }

  GRAFT_DEVICE void LoadStep(const Parameters& parameters, PartnerCursor<T>& cursor) {
    const TokenRun tokens = cursor.tokens();
    const int stage = step_ring_.AcquireEmpty();
    if constexpr (T::kStreamsQueries) {
      GRAFT_UNROLL
      for (int offset = 0; offset < T::kStepRows; offset += kWarp) {
        const int row = tokens.rows.begin + std::min(offset + Lane(), tokens.rows.count - 1);
        const QuerySummary summary =
            parameters.inputs.summaries[row * parameters.inputs.shape.heads + cursor.head()];
        shared_.log2_sums[stage][offset + Lane()] = summary.log2_sum;
        shared_.means[stage][offset + Lane()] = summary.mean;
      }
    }
    SyncWarp();
    if (Lane() == 0) {
      shared_.step_tokens[stage] = tokens;
      LoadTiles(parameters.streamed, tokens.rows, cursor.head(), shared_.stages[stage],
                step_ring_.Publish(stage, sizeof shared_.stages[stage]));
    }
    cursor.Advance();
  }

  template <size_t kCount, int kTileRows>
  static GRAFT_DEVICE void LoadTiles(const std::array<TensorMap, kCount>& maps, Range rows, int head,
                                     std::array<SharedTile<kTileRows, T::kHeadSize>, kCount>& tiles,
                                     Barrier& barrier) {
    GRAFT_UNROLL
    for (size_t index = 0; index < kCount; ++index) {
      GRAFT_UNROLL
      for (int column = 0; column < T::kHeadSize; column += 64)
        LoadRaggedTile<kTileRows>(maps[index], {rows, column, head}, &tiles[index].values[column * kTileRows],
                                  barrier);
    }
  }

  Shared& shared_;
  int consumer_;
  bool has_taken_turn_ = false;
  RingCursor<1> resident_ring_;
  RingCursor<kStages> step_ring_;
};

}  // namespace graft::cuda
