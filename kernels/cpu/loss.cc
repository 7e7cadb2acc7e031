// Losses over the vocabulary and their gradients, while a row's logits are in the cache.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loss.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {

void CrossEntropy(const ops::CrossEntropy& op) {
  const int count = op.logits.columns;
  ParallelRows(op.logits.rows, [&](int row) {
    thread_local Scratch scratch;
    auto* exponentials = scratch.Get<float>(count);
    const float* logits = op.logits.Row<float>(row);
    const ops::Target target = op.targets[row];
    const float largest = LargestOf(logits, count);
    Floats sum = Splat(0);
    Floats shifted_sum = Splat(0);  // It also carries a NaN into the loss, which Exp would not.
    ForEachVector(count, [&](int i, auto lanes) {
      const Floats shifted = Keep(Read(logits + i, lanes) - Splat(largest), lanes);
      const Floats exponential = Keep(Exp(shifted), lanes);
      Write(exponential, exponentials + i, lanes);
      sum = sum + exponential;
      shifted_sum = shifted_sum + shifted;
    });
    const float spread = target.smoothing / static_cast<float>(count);
    const float peak = 1 - target.smoothing;
    op.losses[row] =
        std::log(Total(sum)) - peak * (logits[target.id] - largest) - spread * Total(shifted_sum);
    if (!op.gradient) return;

    exponentials[target.id] -= peak * Total(sum);
    const Floats factor = Splat(target.weight / Total(sum));
    const Floats floor = Splat(target.weight * spread);
    WithType(op.gradient.type, [&]<typename T>(T) {
      T* gradient = op.gradient.Row<T>(row);
      ForEachVector(count, [&](int i, auto lanes) {
        Write(hn::MulSub(Read(exponentials + i, lanes), factor, floor), gradient + i, lanes);
      });
    });
  });
}

void Divergence(const ops::Divergence& op) {
  const int count = op.logits.columns;
  const Floats cooling = Splat(1 / op.temperature);
  ParallelRows(op.logits.rows, [&](int row) {
    thread_local Scratch scratch;
    auto* own = scratch.Get<float>(int64_t{2} * count);  // The exponentials.
    float* taught = own + count;
    const float* logits = op.logits.Row<float>(row);
    const float* teacher = op.teacher.Row<float>(row);
    const Floats own_largest = Splat(LargestOf(logits, count));
    const Floats taught_largest = Splat(LargestOf(teacher, count));
    Floats own_sum = Splat(0);
    Floats taught_sum = Splat(0);
    Floats gaps = Splat(0);
    ForEachVector(count, [&](int i, auto lanes) {
      const Floats own_shifted = (Read(logits + i, lanes) - own_largest) * cooling;
      const Floats taught_shifted = (Read(teacher + i, lanes) - taught_largest) * cooling;
      const Floats q = Keep(Exp(own_shifted), lanes);
      const Floats p = Keep(Exp(taught_shifted), lanes);
      Write(q, own + i, lanes);
      Write(p, taught + i, lanes);
      own_sum = own_sum + q;
      taught_sum = taught_sum + p;
      gaps = hn::MulAdd(p, taught_shifted - own_shifted, gaps);
    });
    op.losses[row] += op.temperature * op.temperature *
                      (Total(gaps) / Total(taught_sum) + std::log(Total(own_sum) / Total(taught_sum)));
    const Floats own_factor = Splat(op.weight * op.temperature / Total(own_sum));
    const Floats taught_factor = Splat(op.weight * op.temperature / Total(taught_sum));
    WithType(op.gradient.type, [&]<typename T>(T) {
      T* gradient = op.gradient.Row<T>(row);
      ForEachVector(count, [&](int i, auto lanes) {
        Write(Read(gradient + i, lanes) + Read(own + i, lanes) * own_factor -
                  Read(taught + i, lanes) * taught_factor,
              gradient + i, lanes);
      });
    });
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(CrossEntropy);
void Execute(const ops::CrossEntropy& op) { HWY_DYNAMIC_DISPATCH(CrossEntropy)(op); }

HWY_EXPORT(Divergence);
void Execute(const ops::Divergence& op) { HWY_DYNAMIC_DISPATCH(Divergence)(op); }

}  // namespace graft::cpu
#endif
