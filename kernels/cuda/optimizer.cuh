#pragma once

#include "kernels/cuda/packs.cuh"

namespace graft::cuda {

// The pack of a flat buffer from element `first` on. A buffer may be longer than an int can count.
template <typename T>
GRAFT_DEVICE Matrix PackAt(const T* values, int64_t first, int64_t count) {
  return AsRow(values + first, count - first < kPack ? static_cast<int>(count - first) : kPack);
}

// Each block writes the norm of its share. The norm of those norms is the whole's, with no atomics to vary
// the order.
struct EuclideanNormKernel {
  static constexpr int kThreads = 256;
  static constexpr int kSharedBytes = kThreads / kWarp * sizeof(float);

  GRAFT_DEVICE void operator()() const {
    float sum = 0;
    for (int64_t first = (int64_t{BlockIndex()} * kThreads + ThreadIndex()) * kPack; first < count;
         first += blocks * kThreads * kPack) {
      const Pack pack = LoadPack(PackAt(values, first, count), 0, 0);
      sum += Dot(pack, pack);
    }
    sum = ReduceBlock<kThreads>(sum, Plus(), reinterpret_cast<float*>(SharedMemory()));
    if (ThreadIndex() == 0) norms[BlockIndex()] = sqrtf(sum);
  }

  const float* values;
  int64_t count, blocks;
  float* norms;
};

inline void Execute(CudaDevice& device, const ops::EuclideanNorm& op) {
  using Kernel = EuclideanNormKernel;
  const int64_t blocks = std::min<int64_t>(1024, DivideUp<int64_t>(op.count, 4 * Kernel::kThreads * kPack));
  auto* norms = device.Scratch<float>(blocks);
  Launch(device, blocks, Kernel::kSharedBytes, Kernel{op.values, op.count, blocks, norms});
  Launch(device, 1, Kernel::kSharedBytes, Kernel{norms, blocks, 1, op.norm});
}

// Moments that are paged out lie in pinned host memory, and these loads and stores stream them over the bus.
struct AdamWBody {
  GRAFT_DEVICE void operator()(int pack, int) const {
    using Op = ops::AdamW;
    const auto at = [&](const auto* values) { return PackAt(values, int64_t{pack} * kPack, op.count); };
    const float clip = op.ClipFactor();
    const Pack gradients = LoadPack(at(op.gradients), 0, 0);
    Pack means = LoadPack(at(op.first_moments), 0, 0);
    Pack squares = LoadPack(at(op.second_moments), 0, 0);
    Pack weights = LoadPack(at(op.weights), 0, 0);
    GRAFT_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const float gradient = gradients[i] * clip;
      means[i] = Op::kBeta1 * means[i] + (1 - Op::kBeta1) * gradient;
      squares[i] = Op::kBeta2 * squares[i] + (1 - Op::kBeta2) * gradient * gradient;
      const float direction =
          means[i] / (op.first_correction * (sqrtf(squares[i] / op.second_correction) + Op::kEpsilon));
      weights[i] -= op.learning_rate * (direction + op.weight_decay * weights[i]);
    }
    StorePack({}, at(op.gradients), 0, 0);
    StorePack(means, at(op.first_moments), 0, 0);
    StorePack(squares, at(op.second_moments), 0, 0);
    StorePack(weights, at(op.weights), 0, 0);
    if (op.rounded_weights != nullptr) StorePack(weights, at(op.rounded_weights), 0, 0);
  }

  ops::AdamW op;
};

inline void Execute(CudaDevice& device, const ops::AdamW& op) {
  LaunchPacks(device, static_cast<int>(DivideUp<int64_t>(op.count, kPack)), kPack, AdamWBody{op});
}

}  // namespace graft::cuda
