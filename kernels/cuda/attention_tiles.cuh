#pragma once

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/tiles.cuh"

// What the three attention kernels share. As in FlashAttention-2 (Dao, 2023), a block holds some tokens of
// one head and streams the other side's tokens past them, so no matrix of scores is ever stored.
//
// The kernels are written once, against a pipeline: MmaAttentionPipeline or HopperAttentionPipeline. It has:
//
//   Run(parameters, body)   Calls body(pipeline, task) for each of the block's tasks.
//   AcquireStep()           Waits for the task's next streamed tiles, and returns their AttentionStep.
//   ReleaseStep(step)       Called once no pending product reads that step.
//   ReleaseResident()       Called once in each task, when no pending product reads the resident tiles.
//   StartScores(index, step, scores)           scores = resident[index]·streamed[index]ᵀ
//   StartWeightedSum(weights, index, step, sums)   sums += weights·streamed[index]
//   WaitFor<kLater>(sums)   Waits for every product but the kLater that were started last.
namespace graft::cuda {

// A lane has sums in two rows. The four lanes of a quad share those rows between them.
using RowPair = std::array<float, 2>;

// Of one query in one head. It has the size of an asynchronous copy.
struct alignas(16) QuerySummary {
  float log2_sum;
  float mean;  // d_out·out, times the scores' scale.
};

// The matrices are [token_count, head_count * head_size].
struct AttentionInputs {
  ops::AttentionShape shape;
  std::array<Matrix, 2> resident;  // q and d_out, or k and v. The second is absent in the forward pass.
  std::array<Matrix, 2> streamed;  // k and v, or q and d_out.
  const QuerySummary* summaries;   // [query_count, heads]. They are streamed with the queries.
};

struct AttentionStep {
  TokenRun tokens;
  int stage;
};

// The sizes of a pipeline. A block has kWarpgroupCount * 64 resident tokens, and streams kStepRowCount at a
// time.
template <ResidentSide kSide, int kResidentTileCount, int kPaddedHeadSize, int kWarpgroupCount,
          int kStepRowCount>
struct AttentionTiling {
  static constexpr ResidentSide kResidentSide = kSide;
  static constexpr bool kStreamsQueries = kSide == ResidentSide::kKeys;
  static constexpr int kResidentTiles = kResidentTileCount;
  static constexpr int kHeadSize = kPaddedHeadSize;
  static constexpr int kWarpgroups = kWarpgroupCount;
  static constexpr int kRows = kWarpgroups * kGroupRows;
  static constexpr int kStepRows = kStepRowCount;

  using ResidentTile = SharedTile<kRows, kHeadSize>;
  using StepTile = SharedTile<kStepRows, kHeadSize>;
  using Scores = WarpSums<kStepRows>;
  using Weights = std::array<Words, kStepRows / 16>;
  using HeadSums = WarpSums<kHeadSize>;

  static GRAFT_DEVICE Weights ConvertToWeights(const Scores& scores) {
    Weights weights;
    GRAFT_UNROLL
    for (int index = 0; index < kStepRows / 16; ++index) weights[index] = ConvertToOperand(scores, index);
    return weights;
  }
};

// Walks a task's partners, T::kStepRows tokens at a time, and each step once for each streamed head.
template <typename T>
class PartnerCursor {
 public:
  GRAFT_DEVICE PartnerCursor(const TokenRun* table, const AttentionTask& task,
                             const ops::AttentionShape& shape)
      : table_(table),
        partners_(task.partners),
        heads_(T::kStreamsQueries ? Range{task.head * shape.group(), shape.group()}
                                  : Range{task.head / shape.group(), 1}),
        head_(heads_.begin) {
    NextPartner();
  }

  GRAFT_DEVICE bool done() const { return rest_.rows.count <= 0; }
  GRAFT_DEVICE TokenRun tokens() const { return rest_.Part(0, T::kStepRows); }
  GRAFT_DEVICE int head() const { return head_; }

  GRAFT_DEVICE void Advance() {
    if (T::kStreamsQueries && ++head_ < heads_.end()) return;
    head_ = heads_.begin;
    rest_ = rest_.Part(T::kStepRows, kFar);
    if (done()) NextPartner();
  }

 private:
  GRAFT_DEVICE void NextPartner() {
    if (partners_.count-- > 0) rest_ = table_[partners_.begin++];
  }

  const TokenRun* table_;
  Range partners_, heads_;
  int head_;
  TokenRun rest_;  // The step's tokens, and those after them in their run.
};

// The rows of `tokens` and the columns of `head` in a bf16 matrix.
GRAFT_DEVICE Matrix GetHead(const Matrix& matrix, const TokenRun& tokens, int head, int head_size) {
  return {reinterpret_cast<std::byte*>(matrix.Row<BFloat16>(tokens.rows.begin) + head * head_size),
          Type::kBFloat16, tokens.rows.count, head_size, matrix.stride};
}

// Writes the task's part of `to`.
template <typename Pipeline>
GRAFT_DEVICE void StoreHead(const typename Pipeline::HeadSums& sums, const AttentionTask& task, int head_size,
                            const Matrix& to) {
  const Matrix part = GetHead(to, task.own, task.head, head_size);
  if constexpr (HopperKernel<Pipeline>) {
    StoreSums(sums, WholeMatrix{part});
  } else {
    StoreSums(sums, 1, part);
  }
}

// Sets to -∞ the scores of pairs that do not meet. Rows are the `own` tokens, and columns the `other`.
template <ResidentSide kSide, size_t kStrips>
GRAFT_DEVICE void MaskScores(const TokenRun& own, const TokenRun& other, int window,
                             std::array<Sums, kStrips>& scores) {
  constexpr bool kOwnsQueries = kSide == ResidentSide::kQueries;
  const int back = window > 0 ? window - 1 : kFar;
  const int ahead = (kOwnsQueries ? own : other).causal != 0 ? 0 : kFar;
  const int level = own.position - other.position;  // The column at the position of row 0.
  const auto first = [&](int row) { return level + row - (kOwnsQueries ? back : ahead); };
  const auto last = [&](int row) {
    return std::min(level + row + (kOwnsQueries ? ahead : back), other.rows.count - 1);
  };
  if (first(WarpRow() + 15) <= 0 && last(WarpRow()) >= static_cast<int>(kStrips) * 8 - 1) return;
  // Relative to the lane's first column, so that each comparison is with a constant.
  const std::array<int, 2> firsts = {first(SumRow(0)) - SumColumn(0, 0), first(SumRow(2)) - SumColumn(0, 0)};
  const std::array<int, 2> lasts = {last(SumRow(0)) - SumColumn(0, 0), last(SumRow(2)) - SumColumn(0, 0)};
  ForEachSum(scores, [&](float& score, int strip, int i) {
    const int column = strip * 8 + i % 2;
    if (column < firsts[i / 2] || column > lasts[i / 2]) score = -INFINITY;
  });
}

template <typename T>
StagedAttentionPlan StageAttentionPlan(CudaDevice& device, const ops::Attention& op,
                                       int persistent_block_count) {
  return device.StageAttentionPlan({.segments = {op.segments.begin(), op.segments.end()},
                                    .shape = op.shape,
                                    .resident_side = T::kResidentSide,
                                    .tile_rows = T::kRows,
                                    .step_rows = T::kStepRows,
                                    .persistent_block_count = persistent_block_count});
}

}  // namespace graft::cuda
