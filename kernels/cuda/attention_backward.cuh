#pragma once

#include "kernels/cuda/attention_dispatch.cuh"

// One kernel owns queries and another owns keys. Both recompute the weights, which costs two more products
// than a single kernel would, and spares the atomics that would make the sums' order vary.
namespace graft::cuda {

template <typename View>
struct SummaryBody {
  static constexpr int kLanes = 8;

  GRAFT_DEVICE void operator()(int index, int lane, bool exists) const {
    const int row = index / log_sums.columns;
    const int head = index % log_sums.columns;
    float sum = 0;
    GRAFT_UNROLL_BY(2)
    for (int column = lane * kPack; column < head_size; column += kLanes * kPack) {
      const Pack value = LoadPack(ColumnsOf(out, {head * head_size, head_size}), row, column);
      const Pack gradient = LoadPack(ColumnsOf(d_out, {head * head_size, head_size}), row, column);
      sum += Dot(value, gradient);
    }
    sum = ReduceLanes<kLanes>(sum, Plus());
    if (exists && lane == 0) summaries[index] = {log_sums.Row<float>(row)[head] * kLog2E, sum * scale};
  }

  View out, d_out;
  Matrix log_sums;
  int head_size;
  float scale;
  QuerySummary* summaries;
};

// Queries and d_out are resident, and keys and values are streamed.
struct QueryGradientBody {
  template <typename P>
  GRAFT_DEVICE void operator()(P& pipeline, const AttentionTask& task, const AttentionInputs& inputs) const {
    const ops::AttentionShape& shape = inputs.shape;
    const float log2_scale = shape.scale * kLog2E;
    const auto load_summary = [&](int i) {
      const int row = task.own.rows.begin + std::min(SumRow(i), task.own.rows.count - 1);
      return inputs.summaries[row * shape.heads + task.head];
    };
    const std::array<QuerySummary, 2> summaries = {load_summary(0), load_summary(2)};

    typename P::HeadSums sums{};
    GRAFT_UNROLL_BY(1)
    for (int index = 0; index < task.step_count; ++index) {
      const AttentionStep step = pipeline.AcquireStep();
      typename P::Scores scores;
      typename P::Scores d_scores;
      pipeline.StartScores(0, step, scores);
      pipeline.StartScores(1, step, d_scores);
      P::template WaitFor<1>(scores);
      MaskScores<ResidentSide::kQueries>(task.own, step.tokens, shape.window, scores);
      ForEachSum(scores, [&](float& score, int, int i) {
        score = Exp2(score * log2_scale - summaries[i / 2].log2_sum);
      });
      P::WaitFor(d_scores);
      if (index + 1 == task.step_count) pipeline.ReleaseResident();
      ForEachSum(d_scores, [&](float& d, int strip, int i) {
        d = scores[strip][i] * (d * shape.scale - summaries[i / 2].mean);
      });
      pipeline.StartWeightedSum(P::ConvertToWeights(d_scores), 0, step, sums);
      P::WaitFor(sums);
      pipeline.ReleaseStep(step);
    }
    StoreHead<P>(sums, task, shape.head_size, dq);
  }

  Matrix dq;
};

// Keys and values are resident, so rows are keys and columns are queries. It sums over all the heads that
// share the keys.
template <bool kOfKeys, bool kOfValues>
struct KeyGradientBody {
  template <typename P>
  GRAFT_DEVICE void operator()(P& pipeline, const AttentionTask& task, const AttentionInputs& inputs) const {
    const ops::AttentionShape& shape = inputs.shape;
    const float log2_scale = shape.scale * kLog2E;
    typename P::HeadSums key_sums{};
    typename P::HeadSums value_sums{};
    if (task.step_count == 0) pipeline.ReleaseResident();
    GRAFT_UNROLL_BY(1)
    for (int index = 0; index < task.step_count; ++index) {
      const AttentionStep step = pipeline.AcquireStep();
      typename P::Scores scores;
      [[maybe_unused]] typename P::Scores d_scores;
      pipeline.StartScores(0, step, scores);
      if constexpr (kOfKeys) pipeline.StartScores(1, step, d_scores);
      P::template WaitFor<kOfKeys ? 1 : 0>(scores);
      MaskScores<ResidentSide::kKeys>(task.own, step.tokens, shape.window, scores);
      ForEachSum(scores, [&](float& score, int strip, int i) {
        score = Exp2(score * log2_scale - pipeline.GetLog2Sum(step, SumColumn(strip, i)));
      });
      if constexpr (kOfKeys) {
        P::WaitFor(d_scores);
        ForEachSum(d_scores, [&](float& d, int strip, int i) {
          d = scores[strip][i] * (d * shape.scale - pipeline.GetMean(step, SumColumn(strip, i)));
        });
      }
      if (index + 1 == task.step_count) pipeline.ReleaseResident();
      const typename P::Weights weights = P::ConvertToWeights(scores);
      if constexpr (kOfKeys) pipeline.StartWeightedSum(P::ConvertToWeights(d_scores), 0, step, key_sums);
      if constexpr (kOfValues) pipeline.StartWeightedSum(weights, 1, step, value_sums);
      if constexpr (kOfKeys) P::WaitFor(key_sums);
      if constexpr (kOfValues) P::WaitFor(value_sums);
      pipeline.ReleaseStep(step);
    }
    if constexpr (kOfKeys) StoreHead<P>(key_sums, task, shape.head_size, dk);
    if constexpr (kOfValues) StoreHead<P>(value_sums, task, shape.head_size, dv);
  }

  Matrix dk, dv;
};

// Returns [query_count, heads] summaries, in scratch memory.
inline const QuerySummary* ComputeQuerySummaries(CudaDevice& device, const ops::AttentionBackward& op) {
  const ops::AttentionShape& shape = op.forward.shape;
  const int count = op.dq.rows * shape.heads;
  auto* summaries = device.Scratch<QuerySummary>(count);
  WithViews(
      shape.head_size % kPack == 0,
      [&]<typename View>(const View& out, const View& d_out) {
        LaunchTeams<SummaryBody<View>::kLanes>(
            device, count,
            SummaryBody<View>{out, d_out, op.forward.log_sums, shape.head_size, shape.scale, summaries});
      },
      op.forward.out, op.d_out);
  return summaries;
}

// With mma, the steps fit the registers and the 99 kB of shared memory of the smaller GPUs.
template <bool kOnHopper, int kSize, ResidentSide kSide>
struct BackwardPipelineChoice {
  static constexpr bool kIsWide = kSize > 128;
  static constexpr int kHopperStepRows = kSide == ResidentSide::kQueries && !kIsWide ? 128 : 64;
  static constexpr int kStages = std::min(4, 128 * 128 * 2 / (kHopperStepRows * kSize));
  using Type = std::conditional_t<
      kOnHopper,
      HopperAttentionPipeline<AttentionTiling<kSide, 2, kSize, kIsWide ? 1 : 2, kHopperStepRows>, kStages>,
      MmaAttentionPipeline<AttentionTiling<kSide, 2, kSize, 1, kIsWide ? 16 : 32>>>;
};

inline void Execute(CudaDevice& device, const ops::AttentionBackward& op) {
  const ops::Attention& forward = op.forward;
  const QuerySummary* summaries = ComputeQuerySummaries(device, op);
  DispatchAttention(device, forward, {op.d_out, op.dq, op.dk, op.dv}, [&]<bool kOnHopper, int kSize>() {
    using QueryPipeline = BackwardPipelineChoice<kOnHopper, kSize, ResidentSide::kQueries>::Type;
    using KeyPipeline = BackwardPipelineChoice<kOnHopper, kSize, ResidentSide::kKeys>::Type;
    const std::array query_side = {forward.q, op.d_out};
    const std::array key_side = {forward.k, forward.v};
    LaunchAttention<QueryPipeline>(device, forward, {forward.shape, query_side, key_side, summaries},
                                   QueryGradientBody{op.dq});
    const AttentionInputs inputs{forward.shape, key_side, query_side, summaries};
    if constexpr (kSize <= 128) {
      LaunchAttention<KeyPipeline>(device, forward, inputs, KeyGradientBody<true, true>{op.dk, op.dv});
    } else {  // The registers cannot hold both sums.
      LaunchAttention<KeyPipeline>(device, forward, inputs, KeyGradientBody<true, false>{op.dk, op.dv});
      LaunchAttention<KeyPipeline>(device, forward, inputs, KeyGradientBody<false, true>{op.dk, op.dv});
    }
  });
}

}  // namespace graft::cuda
