// The passes over a job's flat buffers that make an update.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cc"
#include <hwy/foreach_target.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 1 << 14;

// Calls visit(block, first element, elements) for each block of a buffer, in parallel.
template <typename Visit>
void ForEachBlock(int64_t count, Visit visit) {
  ParallelRows(static_cast<int>(DivideUp(count, kBlock)), [&](int block) {
    visit(block, block * kBlock, static_cast<int>(std::min(kBlock, count - block * kBlock)));
  });
}

}  // namespace

void EuclideanNorm(const ops::EuclideanNorm& op) {
  std::vector<double> sums(DivideUp(op.count, kBlock));
  ForEachBlock(op.count, [&](int block, int64_t first, int count) {
    Floats sum = Splat(0);
    ForEachVector(count, [&](int i, auto lanes) {
      const Floats value = Read(op.values + first + i, lanes);
      sum = hn::MulAdd(value, value, sum);
    });
    sums[block] = Total(sum);
  });
  *op.norm = static_cast<float>(std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0)));
}

void AdamW(const ops::AdamW& op) {
  using Op = ops::AdamW;
  ForEachBlock(op.count, [&](int, int64_t first, int count) {
    const Floats clip = Splat(op.ClipFactor());
    const Floats step = Splat(op.learning_rate / op.first_correction);
    const Floats kept = Splat(1 - op.learning_rate * op.weight_decay);
    const Floats unbias = Splat(1 / op.second_correction);
    ForEachVector(count, [&](int index, auto lanes) {
      const int64_t i = first + index;
      const Floats gradient = Read(op.gradients + i, lanes) * clip;
      const Floats mean =
          hn::MulAdd(Read(op.first_moments + i, lanes), Splat(Op::kBeta1), gradient * Splat(1 - Op::kBeta1));
      const Floats square = hn::MulAdd(Read(op.second_moments + i, lanes), Splat(Op::kBeta2),
                                       gradient * gradient * Splat(1 - Op::kBeta2));
      const Floats direction = mean / (hn::Sqrt(square * unbias) + Splat(Op::kEpsilon));
      const Floats weight = hn::NegMulAdd(step, direction, Read(op.weights + i, lanes) * kept);
      Write(Splat(0), op.gradients + i, lanes);
      Write(mean, op.first_moments + i, lanes);
      Write(square, op.second_moments + i, lanes);
      Write(weight, op.weights + i, lanes);
      if (op.rounded_weights != nullptr) Write(weight, op.rounded_weights + i, lanes);
    });
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(EuclideanNorm);
void Execute(const ops::EuclideanNorm& op) { HWY_DYNAMIC_DISPATCH(EuclideanNorm)(op); }

HWY_EXPORT(AdamW);
void Execute(const ops::AdamW& op) { HWY_DYNAMIC_DISPATCH(AdamW)(op); }

}  // namespace graft::cpu
#endif
