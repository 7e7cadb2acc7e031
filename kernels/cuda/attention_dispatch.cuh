#pragma once

#include "kernels/cuda/hopper/attention_pipeline.cuh"
#include "kernels/cuda/mma_attention_pipeline.cuh"

namespace graft::cuda {

template <typename Pipeline, typename Body>
struct AttentionKernel {
  static constexpr int kThreads = Pipeline::kThreads;

  GRAFT_DEVICE void operator()() const {
    Pipeline::Run(parameters, [&](Pipeline& pipeline, const AttentionTask& task) {
      body(pipeline, task, parameters.inputs);
    });
  }

  Pipeline::Parameters parameters;
  Body body;
};

template <typename Pipeline, typename Body>
struct HopperAttentionKernel : AttentionKernel<Pipeline, Body> {
  static constexpr int kClusterSize = Pipeline::kClusterSize;
};

// Queues body(pipeline, task, inputs) for each task of `op`.
template <typename Pipeline, typename Body>
void LaunchAttention(CudaDevice& device, const ops::Attention& op, const AttentionInputs& inputs,
                     const Body& body) {
  using Kernel = std::conditional_t<HopperKernel<Pipeline>, HopperAttentionKernel<Pipeline, Body>,
                                    AttentionKernel<Pipeline, Body>>;
  const Kernel kernel{AttentionKernel<Pipeline, Body>{{device, op, inputs}, body}};
  Launch(device, kernel.parameters.plan.block_count, sizeof(typename Pipeline::Shared), kernel);
}

// `gradients` are the matrices that the kernels use besides those of `op`.
inline bool SuitsHopperPipeline(const ops::Attention& op, std::initializer_list<Matrix> gradients) {
  const auto is_whole = [](const Matrix& matrix) { return IsWhole(matrix); };
  const int head_size = op.shape.head_size;
  const bool has_empty_panel = 128 < head_size && head_size <= 192;
  if (head_size % kPack != 0 || has_empty_panel || !std::ranges::all_of(gradients, is_whole) ||
      !std::ranges::all_of(std::array{op.q, op.k, op.v, op.out}, is_whole))
    return false;
  // Many sequences that fill little of its tiles are up to a third faster on the smaller tiles of mma.
  constexpr int kManySegments = 64;
  constexpr int kShortLength = 48;
  int64_t total_length = 0;
  for (const ops::Segment& segment : op.segments) total_length += segment.position + segment.keys.count;
  return std::ssize(op.segments) < kManySegments || total_length > kShortLength * std::ssize(op.segments);
}

// Calls visit<whether to use the Hopper pipeline, the smallest compiled size that holds a head>().
template <typename Visit>
void DispatchAttention(const CudaDevice& device, const ops::Attention& op,
                       std::initializer_list<Matrix> gradients, Visit visit) {
  static_assert(kCudaRowLimits.head_size == 256);
  const int head_size = op.shape.head_size;
  const auto dispatch_size = [&]<bool kOnHopper>() {
    if (!kOnHopper && head_size <= 32) {
      visit.template operator()<false, 32>();
    } else if (head_size <= 64) {
      visit.template operator()<kOnHopper, 64>();
    } else if (head_size <= 128) {
      visit.template operator()<kOnHopper, 128>();
    } else {
      visit.template operator()<kOnHopper, 256>();
    }
  };
  if (device.runtime().is_hopper() && SuitsHopperPipeline(op, gradients)) {
    dispatch_size.template operator()<true>();
  } else {
    dispatch_size.template operator()<false>();
  }
}

}  // namespace graft::cuda
