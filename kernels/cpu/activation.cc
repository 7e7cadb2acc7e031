// The activations, each as a value and a slope.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

using ops::Curve;

struct Point {
  Floats value, slope;
};

// x·σ(g(x)), given σ and x·g'(x).
HWY_INLINE Point Squashed(Floats x, Floats sigmoid, Floats inner) {
  return {x * sigmoid, hn::MulAdd(inner * (Splat(1) - sigmoid), sigmoid, sigmoid)};
}

HWY_INLINE Point Gelu(Floats x) {
  const Floats linear = Splat(ops::kGeluLinear);
  return Squashed(x, Sigmoid(x * hn::MulAdd(x * x, Splat(ops::kGeluCubic), linear)),
                  x * hn::MulAdd(x * x, Splat(3 * ops::kGeluCubic), linear));
}

HWY_INLINE Point ExactGelu(Floats x) {
  constexpr std::array<float, 5> kTerms = ops::TailTerms();
  const Floats density = Splat(ops::kNormalPeak) * Exp(x * x * Splat(-0.5F));
  const Floats t = Splat(1) / hn::MulAdd(hn::Abs(x), Splat(ops::kTailScale), Splat(1));
  Floats series = Splat(0);
  for (int i = 4; i >= 0; --i) series = (series + Splat(kTerms[i])) * t;
  const Floats below = hn::IfThenElse(hn::Lt(x, Splat(0)), density * series, Splat(1) - density * series);
  return {x * below, hn::MulAdd(x, density, below)};
}

HWY_INLINE Point At(Curve curve, Floats x) {
  if (curve == Curve::kSilu) return Squashed(x, Sigmoid(x), x);
  if (curve == Curve::kGelu) return Gelu(x);
  if (curve == Curve::kExactGelu) return ExactGelu(x);
  if (curve == Curve::kRelu) {
    const Floats open = hn::IfThenElseZero(hn::Gt(x, Splat(0)), Splat(1));
    return {x * open, open};
  }
  const Floats tanh = hn::MulSub(Sigmoid(x + x), Splat(2), Splat(1));
  return {tanh, hn::NegMulAdd(tanh, tanh, Splat(1))};
}

}  // namespace

void Activate(const ops::Activate& op) {
  const int width = op.y.columns;
  ForEachRow(op.y, [&]<typename T>(T, int row) {
    const ops::Activation activation = op.activation;
    const T* in = op.x.Row<T>(row);
    T* out = op.y.Row<T>(row);
    ForEachVector(width, [&](int i, auto lanes) {
      const Floats value = At(activation.curve, Read(in + i, lanes)).value;
      Write(activation.gated ? value * Read(in + width + i, lanes) : value, out + i, lanes);
    });
  });
}

void ActivateBackward(const ops::ActivateBackward& op) {
  const int width = op.dy.columns;
  ForEachRow(op.dx, [&]<typename T>(T, int row) {
    const ops::Activation activation = op.activation;
    const T* in = op.x.Row<T>(row);
    const T* d_out = op.dy.Row<T>(row);
    T* d_in = op.dx.Row<T>(row);
    ForEachVector(width, [&](int i, auto lanes) {
      const Point point = At(activation.curve, Read(in + i, lanes));
      const Floats dy = Read(d_out + i, lanes);
      Write((activation.gated ? dy * Read(in + width + i, lanes) : dy) * point.slope, d_in + i, lanes);
      if (activation.gated) Write(dy * point.value, d_in + width + i, lanes);
    });
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Activate);
void Execute(const ops::Activate& op) { HWY_DYNAMIC_DISPATCH(Activate)(op); }

HWY_EXPORT(ActivateBackward);
void Execute(const ops::ActivateBackward& op) { HWY_DYNAMIC_DISPATCH(ActivateBackward)(op); }

}  // namespace graft::cpu
#endif
