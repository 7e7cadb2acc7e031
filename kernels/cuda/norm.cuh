#pragma once

#include "kernels/cuda/packs.cuh"

// A block takes one run of columns. It reads the run more than once, and the cache serves all but the first.
namespace graft::cuda {

inline bool IsWhole(const ops::NormWeights& weights) {
  return weights.width % kPack == 0 && IsAligned(weights.scale) && IsAligned(weights.bias);
}

template <typename View, int kThreads>
class NormRun {
 public:
  static constexpr int kSharedBytes = 4 * kThreads / kWarp * sizeof(float);  // For four means.

  GRAFT_DEVICE NormRun(const View& x, const ops::NormWeights& weights, int runs)
      : x_(x), columns_{BlockIndex() % runs * weights.width, weights.width}, row_(BlockIndex() / runs) {
    if (!weights.centered) return;
    float sum = 0;
    ForEachPack([&](int column) { sum += SumOf(Load(x, column)); });
    mean_ = Mean(sum);
  }

  GRAFT_DEVICE Pack Load(const View& matrix, int column, float absent = 0) const {
    return LoadPack(ColumnsOf(matrix, columns_), row_, column, absent);
  }
  GRAFT_DEVICE void Store(const Pack& pack, const View& matrix, int column) const {
    StorePack(pack, ColumnsOf(matrix, columns_), row_, column);
  }
  GRAFT_DEVICE Pack Weights(const float* vector, int column) const {
    return LoadVector<View>(vector, columns_.count, column);
  }
  // x with its mean taken out. Zeros past the end.
  GRAFT_DEVICE Pack Centered(int column) const {
    const Pack values = Load(x_, column, mean_);
    return MakePack([&](int i) { return values[i] - mean_; });
  }

  template <typename Visit>
  GRAFT_DEVICE void ForEachPack(Visit visit) const {
    GRAFT_UNROLL_BY(1)
    for (int column = ThreadIndex() * kPack; column < columns_.count; column += kThreads * kPack)
      visit(column);
  }
  GRAFT_DEVICE float Mean(float own_sum) {
    float* partials = reinterpret_cast<float*>(SharedMemory()) + means_++ * (kThreads / kWarp);
    return ReduceBlock<kThreads>(own_sum, Plus(), partials) * Reciprocal(static_cast<float>(columns_.count));
  }

 private:
  View x_;
  Range columns_;
  int row_;
  int means_ = 0;
  float mean_ = 0;
};

// Queues Kernel{weights, runs, matrices...}, with about two packs for each thread.
template <template <typename, int> typename Kernel, typename... Matrices>
void LaunchRuns(CudaDevice& device, const ops::NormWeights& weights, const Matrix& x,
                const Matrices&... others) {
  const int runs = x.columns / weights.width;
  WithViews(
      IsWhole(weights),
      [&]<typename View>(const View& first, const auto&... rest) {
        const auto launch = [&]<int kThreads>() {
          Launch(device, int64_t{x.rows} * runs, NormRun<View, kThreads>::kSharedBytes,
                 Kernel<View, kThreads>{weights, runs, first, rest...});
        };
        weights.width <= 2048 ? launch.template operator()<64>() : launch.template operator()<256>();
      },
      x, others...);
}

template <typename View, int kBlockThreads>
struct NormKernel {
  static constexpr int kThreads = kBlockThreads;

  GRAFT_DEVICE void operator()() const {
    NormRun<View, kThreads> run(x, weights, runs);
    float squares = 0;
    run.ForEachPack([&](int column) {
      const Pack centered = run.Centered(column);
      squares += Dot(centered, centered);
    });
    const float inverse = Reciprocal(sqrtf(run.Mean(squares) + weights.epsilon));
    run.ForEachPack([&](int column) {
      const Pack centered = run.Centered(column);
      const Pack scale = run.Weights(weights.scale, column);
      const Pack bias = weights.bias == nullptr ? Pack{} : run.Weights(weights.bias, column);
      run.Store(MakePack([&](int i) { return centered[i] * inverse * scale[i] + bias[i]; }), y, column);
    });
  }

  ops::NormWeights weights;
  int runs;
  View x, y;
};

inline void Execute(CudaDevice& device, const ops::Norm& op) {
  LaunchRuns<NormKernel>(device, op.weights, op.x, op.y);
}

template <typename View, int kBlockThreads>
struct NormBackwardKernel {
  static constexpr int kThreads = kBlockThreads;

  GRAFT_DEVICE void operator()() const {
    NormRun<View, kThreads> run(x, weights, runs);
    const auto d_units = [&](int column) {
      const Pack gradient = run.Load(dy, column);
      const Pack scale = run.Weights(weights.scale, column);
      return MakePack([&](int i) { return gradient[i] * scale[i]; });
    };
    float squares = 0;
    float sum = 0;
    float dot = 0;
    run.ForEachPack([&](int column) {
      const Pack centered = run.Centered(column);
      const Pack d_unit = d_units(column);
      squares += Dot(centered, centered);
      sum += SumOf(d_unit);
      dot += Dot(d_unit, centered);
    });
    const float inverse = Reciprocal(sqrtf(run.Mean(squares) + weights.epsilon));
    const float along = run.Mean(dot) * inverse * inverse;
    const float mean = weights.centered ? run.Mean(sum) : 0;
    run.ForEachPack([&](int column) {
      const Pack centered = run.Centered(column);
      const Pack d_unit = d_units(column);
      const Pack added = addend ? run.Load(addend, column) : Pack{};
      run.Store(
          MakePack([&](int i) { return (d_unit[i] - mean - along * centered[i]) * inverse + added[i]; }), dx,
          column);
    });
  }

  ops::NormWeights weights;
  int runs;
  View x, dy, addend, dx;
};

inline void Execute(CudaDevice& device, const ops::NormBackward& op) {
  LaunchRuns<NormBackwardKernel>(device, op.weights, op.x, op.dy, op.addend, op.dx);
}

struct InverseNormsBody {
  GRAFT_DEVICE void operator()(int i, int) const { op.inverses[i] = 1 / sqrtf(op.Square(i)); }

  ops::InverseNorms op;
};

inline void Execute(CudaDevice& device, const ops::InverseNorms& op) {
  LaunchPacks(device, op.up.rows, 1, InverseNormsBody{op});
}

}  // namespace graft::cuda
