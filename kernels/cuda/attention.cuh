#pragma once

#include "kernels/cuda/attention_dispatch.cuh"

namespace graft::cuda {

// The running softmax of a lane's two rows.
struct OnlineSoftmax {
  // Replaces `scores` with their exponentials relative to the new maximum. Returns the factor that brings
  // earlier sums to that maximum.
  template <size_t kStrips>
  GRAFT_DEVICE RowPair Update(std::array<Sums, kStrips>& scores) {
    const RowPair previous = max_score;
    ForEachSum(scores, [&](float score, int, int i) { max_score[i / 2] = fmaxf(max_score[i / 2], score); });
    max_score = {ReduceLanes<4>(max_score[0], Larger()), ReduceLanes<4>(max_score[1], Larger())};
    const RowPair rescale = {Exp2((previous[0] - max_score[0]) * log2_scale),
                             Exp2((previous[1] - max_score[1]) * log2_scale)};
    const RowPair shift = {max_score[0] * log2_scale, max_score[1] * log2_scale};
    total = {total[0] * rescale[0], total[1] * rescale[1]};
    ForEachSum(scores, [&](float& score, int, int i) {
      score = Exp2(score * log2_scale - shift[i / 2]);
      total[i / 2] += score;
    });
    return rescale;
  }

  float log2_scale;
  RowPair max_score = {-1e30F, -1e30F};  // Finite, so that a masked row makes no NaN.
  RowPair total = {};                    // This lane's share of the denominator.
};

template <size_t kStrips>
GRAFT_DEVICE void ScaleRows(std::array<Sums, kStrips>& sums, const RowPair& factors) {
  ForEachSum(sums, [&](float& sum, int, int i) { sum *= factors[i / 2]; });
}

// Queries are resident, and keys and values are streamed.
struct AttentionForwardBody {
  template <typename P>
  GRAFT_DEVICE void operator()(P& pipeline, const AttentionTask& task, const AttentionInputs& inputs) const {
    OnlineSoftmax softmax{inputs.shape.scale * kLog2E};
    typename P::HeadSums output{};
    typename P::Scores scores;
    const auto update_softmax = [&](const AttentionStep& step, int index) {
      if (index + 1 == task.step_count) pipeline.ReleaseResident();
      MaskScores<ResidentSide::kQueries>(task.own, step.tokens, inputs.shape.window, scores);
      return softmax.Update(scores);
    };
    if constexpr (HopperKernel<P>) {
      // Each step's softmax runs while the tensor cores multiply the previous step's weights by its values.
      AttentionStep previous = pipeline.AcquireStep();
      pipeline.TakeTurn([&] { pipeline.StartScores(0, previous, scores); });
      P::WaitFor(scores);
      update_softmax(previous, 0);
      GRAFT_UNROLL_BY(1)
      for (int index = 1; index < task.step_count; ++index) {
        const typename P::Weights weights = P::ConvertToWeights(scores);
        const AttentionStep step = pipeline.AcquireStep();
        pipeline.TakeTurn([&] {
          pipeline.StartScores(0, step, scores);
          pipeline.StartWeightedSum(weights, 1, previous, output);
        });
        P::template WaitFor<1>(scores);
        const RowPair rescale = update_softmax(step, index);
        P::WaitFor(output);
        pipeline.ReleaseStep(previous);
        ScaleRows(output, rescale);
        previous = step;
      }
      pipeline.StartWeightedSum(P::ConvertToWeights(scores), 1, previous, output);
      P::WaitFor(output);
      pipeline.ReleaseStep(previous);
    } else {
      GRAFT_UNROLL_BY(1)
      for (int index = 0; index < task.step_count; ++index) {
        const AttentionStep step = pipeline.AcquireStep();
        pipeline.StartScores(0, step, scores);
        ScaleRows(output, update_softmax(step, index));
        pipeline.StartWeightedSum(P::ConvertToWeights(scores), 1, step, output);
      }
    }

    const RowPair total = {ReduceLanes<4>(softmax.total[0], Plus()),
                           ReduceLanes<4>(softmax.total[1], Plus())};
    ScaleRows(output, {Reciprocal(total[0]), Reciprocal(total[1])});
    StoreHead<P>(output, task, inputs.shape.head_size, out);
    GRAFT_UNROLL
    for (int i = 0; i < 4; i += 2) {
      if (Lane() % 4 != 0 || SumRow(i) >= task.own.rows.count) continue;
      log_sums.Row<float>(task.own.rows.begin + SumRow(i))[task.head] =
          softmax.max_score[i / 2] * inputs.shape.scale + logf(total[i / 2]);
    }
  }

  Matrix out, log_sums;
};

inline void Execute(CudaDevice& device, const ops::Attention& op) {
  DispatchAttention(device, op, {}, [&]<bool kOnHopper, int kSize>() {
    constexpr int kStepRows = (kOnHopper ? 128 : 64) / (kSize <= 128 ? 1 : 2);
    using T = AttentionTiling<ResidentSide::kQueries, 1, kSize, kOnHopper && kSize <= 128 ? 2 : 1, kStepRows>;
    using Pipeline = std::conditional_t<kOnHopper, HopperAttentionPipeline<T, 3>, MmaAttentionPipeline<T>>;
    const AttentionInputs inputs{.shape = op.shape, .resident = {op.q}, .streamed = {op.k, op.v}};
    LaunchAttention<Pipeline>(device, op, inputs, AttentionForwardBody{op.out, op.log_sums});
  });
}

}  // namespace graft::cuda
