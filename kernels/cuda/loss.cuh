#pragma once

#include "kernels/cuda/packs.cuh"

namespace graft::cuda {

inline constexpr int kLossThreads = 512;
inline constexpr int kLossWarps = kLossThreads / kWarp;
inline constexpr float kAbsentLogit = -1e30F;  // Finite, so that a thread with no logits makes no NaN.

inline constexpr int kLossStepColumns = kLossThreads * kPack;

// Calls visit(load(column), column) for each of the thread's packs in a row of `column_count` logits. Several
// loads are under way at once.
template <bool kReverse, typename Load, typename Visit>
GRAFT_DEVICE void ForEachLogitPack(int column_count, Load load, Visit visit) {
  constexpr int kBatch = 4;
  const int batch_count = DivideUp(column_count, kBatch * kLossStepColumns);
  GRAFT_UNROLL_BY(1)
  for (int index = 0; index < batch_count; ++index) {
    const int batch = kReverse ? batch_count - 1 - index : index;
    const int first_column = batch * kBatch * kLossStepColumns + ThreadIndex() * kPack;
    std::array<Pack, kBatch> packs;
    GRAFT_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (const int column = first_column + i * kLossStepColumns; column < column_count)
        packs[i] = load(column);
    }
    GRAFT_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (const int column = first_column + i * kLossStepColumns; column < column_count)
        visit(packs[i], column);
    }
  }
}

// From the block's row of float32 `logits`.
GRAFT_DEVICE Pack LoadLogits(Matrix logits, int column) {
  logits.type = Type::kFloat32;  // It is already, and the compiler can now drop the other case.
  return LoadPack(logits, BlockIndex(), column, kAbsentLogit);
}

// The softmax of `scale` times the block's row of `logits`. It is exp(logit·scale - largest) / sum.
struct RowSoftmax {
  static constexpr int kPartials = 2 * kLossWarps;

  // Also shows `visit` each of the thread's packs and its column.
  template <typename Visit>
  GRAFT_DEVICE static RowSoftmax Of(const Matrix& logits, float scale, float* partials, Visit visit) {
    float own_largest = kAbsentLogit;
    float own_sum = 0;
    const auto load = [&](int column) { return LoadLogits(logits, column); };
    ForEachLogitPack</*kReverse=*/false>(logits.columns, load, [&](const Pack& pack, int column) {
      const float before = own_largest;
      GRAFT_UNROLL
      for (int i = 0; i < kPack; ++i) own_largest = fmaxf(own_largest, pack[i] * scale);
      own_sum = own_sum * Exp(before - own_largest) +
                SumOf(MakePack([&](int i) { return Exp(pack[i] * scale - own_largest); }));
      visit(pack, column);
    });
    const float largest = ReduceBlock<kLossThreads>(own_largest, Larger(), partials);
    return {largest,
            ReduceBlock<kLossThreads>(own_sum * Exp(own_largest - largest), Plus(), partials + kLossWarps)};
  }

  float largest, sum;
};

// A block takes one row, and reads it once for the loss and once more for the gradient. Little of the second
// read reaches device memory: the row's first `cached_columns` are kept in shared memory, and the rest are
// read in reverse order, so that the L2 cache still has the first of them.
struct CrossEntropyKernel {
  static constexpr int kThreads = kLossThreads;
  static constexpr int kPartialsBytes = (RowSoftmax::kPartials + kLossWarps) * sizeof(float);

  GRAFT_DEVICE void operator()() const {
    const int row = BlockIndex();
    // A thread reads only what it has written.
    const Matrix cache = Matrix::Dense(SharedMemory() + kPartialsBytes, Type::kFloat32, 1, cached_columns);
    const ops::Target target = targets[row];
    auto* partials = reinterpret_cast<float*>(SharedMemory());
    float own_total = 0;
    const RowSoftmax softmax = RowSoftmax::Of(logits, 1, partials, [&](const Pack& pack, int column) {
      own_total += SumOf(MakePack([&](int i) { return column + i < logits.columns ? pack[i] : 0; }));
      if (column < cached_columns) StorePack(pack, cache, 0, column);
    });
    const float total = ReduceBlock<kThreads>(own_total, Plus(), partials + RowSoftmax::kPartials);

    const float spread = target.smoothing / static_cast<float>(logits.columns);
    const float peak = 1 - target.smoothing;
    if (ThreadIndex() == 0)
      losses[row] = softmax.largest + logf(softmax.sum) - peak * logits.Get(row, target.id) - spread * total;
    if (!gradient) return;
    const float inverse_sum = 1 / softmax.sum;
    const auto load = [&](int column) {
      return column < cached_columns ? LoadFloats(cache.Row<float>(0) + column) : LoadLogits(logits, column);
    };
    ForEachLogitPack</*kReverse=*/true>(logits.columns, load, [&](const Pack& pack, int column) {
      StorePack(MakePack([&](int i) {
                  return (Exp(pack[i] - softmax.largest) * inverse_sum - spread -
                          (column + i == target.id ? peak : 0)) *
                         target.weight;
                }),
                gradient, row, column);
    });
  }

  Matrix logits, gradient;
  const ops::Target* targets;
  float* losses;
  int cached_columns;  // A multiple of kPack.
};

inline void Execute(CudaDevice& device, const ops::CrossEntropy& op) {
  const int cache_bytes = (device.runtime().is_hopper() ? 192 : 96) << 10;
  const int cached_columns = op.gradient ? std::min(RoundUp(op.logits.columns, kPack), cache_bytes / 4) : 0;
  Launch(device, op.logits.rows, CrossEntropyKernel::kPartialsBytes + cached_columns * 4,
         CrossEntropyKernel{op.logits, op.gradient, device.Stage(op.targets), op.losses, cached_columns});
}

struct DivergenceKernel {
  static constexpr int kThreads = kLossThreads;
  static constexpr int kSharedBytes = (2 * RowSoftmax::kPartials + kLossWarps) * sizeof(float);

  GRAFT_DEVICE void operator()() const {
    const int row = BlockIndex();
    const float cooling = 1 / op.temperature;
    auto* partials = reinterpret_cast<float*>(SharedMemory());
    const auto log_sum = [&](const Matrix& logits, float* own_partials) {
      const RowSoftmax softmax = RowSoftmax::Of(logits, cooling, own_partials, [](const Pack&, int) {});
      return softmax.largest + logf(softmax.sum);
    };
    const float own_log_sum = log_sum(op.logits, partials);
    const float taught_log_sum = log_sum(op.teacher, partials + RowSoftmax::kPartials);
    float share = 0;
    for (int column = ThreadIndex() * kPack; column < op.logits.columns; column += kThreads * kPack) {
      const Pack own = LoadPack(op.logits, row, column, kAbsentLogit);
      const Pack taught = LoadPack(op.teacher, row, column, kAbsentLogit);
      const Pack before = LoadPack(op.gradient, row, column);
      StorePack(MakePack([&](int i) {
                  const float log_q = own[i] * cooling - own_log_sum;
                  const float log_p = taught[i] * cooling - taught_log_sum;
                  share += Exp(log_p) * (log_p - log_q);
                  return before[i] + op.weight * op.temperature * (Exp(log_q) - Exp(log_p));
                }),
                op.gradient, row, column);
    }
    const float divergence = ReduceBlock<kThreads>(share, Plus(), partials + 2 * RowSoftmax::kPartials);
    if (ThreadIndex() == 0) op.losses[row] += op.temperature * op.temperature * divergence;
  }

  ops::Divergence op;
};

inline void Execute(CudaDevice& device, const ops::Divergence& op) {
  Launch(device, op.logits.rows, DivergenceKernel::kSharedBytes, DivergenceKernel{op});
}

}  // namespace graft::cuda
