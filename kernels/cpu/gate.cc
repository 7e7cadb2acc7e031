// Hard concrete gates. The backward pass draws the same noise again.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gate.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

struct Gates {
  Floats value, slope, open_chance;
};

HWY_INLINE Gates Draw(const ops::Gate& op, int row, int i, auto lanes) {
  std::array<float, kLanes> uniform;
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane) uniform[lane] = op.Noise(row, i + lane);
  const Floats one = Splat(1);
  const Floats noise = Read(uniform.data());
  const Floats odds_against = Exp(hn::Neg(Read(op.log_odds.Row<float>(row) + i, lanes)));
  const Floats sigmoid = noise / hn::MulAdd(one - noise, odds_against, noise);
  const Floats stretched = (sigmoid + sigmoid - one) * Splat(ops::Gate::kStretch);
  const Floats value = hn::Min(hn::Max(stretched, Splat(0)), one);
  return {value,
          hn::IfThenElseZero(hn::Eq(value, stretched),
                             sigmoid * (one - sigmoid) * Splat(2 * ops::Gate::kStretch)),
          one / (one + odds_against)};
}

}  // namespace

void Gate(const ops::Gate& op) {
  ParallelRows(op.y.rows, [&](int row) {
    ForEachVector(op.y.columns, [&](int i, auto lanes) {
      Write(Draw(op, row, i, lanes).value * Read(op.x.Row<float>(row) + i, lanes), op.y.Row<float>(row) + i,
            lanes);
    });
  });
}

void GateBackward(const ops::GateBackward& op) {
  ParallelRows(op.gradient.rows, [&](int row) {
    float* gradient = op.gradient.Row<float>(row);
    ForEachVector(op.gradient.columns, [&](int i, auto lanes) {
      const Gates gates = Draw(op.forward, row, i, lanes);
      const Floats dy = Read(gradient + i, lanes);
      const Floats pressure = Splat(op.penalty) * gates.open_chance * (Splat(1) - gates.open_chance);
      Write(hn::MulAdd(dy * Read(op.forward.x.Row<float>(row) + i, lanes), gates.slope, pressure),
            op.d_log_odds.Row<float>(row) + i, lanes);
      Write(dy * gates.value, gradient + i, lanes);
    });
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Gate);
void Execute(const ops::Gate& op) { HWY_DYNAMIC_DISPATCH(Gate)(op); }

HWY_EXPORT(GateBackward);
void Execute(const ops::GateBackward& op) { HWY_DYNAMIC_DISPATCH(GateBackward)(op); }

}  // namespace graft::cpu
#endif
