#pragma once

#include "kernels/cuda/packs.cuh"

namespace graft::cuda {

template <ops::Curve kKind>
struct Curve {
  struct Point {
    float value, slope;
  };

  static GRAFT_DEVICE Point At(float x) {
    using Kind = ops::Curve;
    if (kKind == Kind::kRelu) return {x < 0 ? 0 : x, x > 0 ? 1.0F : 0.0F};
    if (kKind == Kind::kTanh) {
      const float tanh = 2 * Reciprocal(1 + Exp(-2 * x)) - 1;
      return {tanh, 1 - tanh * tanh};
    }
    if (kKind == Kind::kExactGelu) return ExactGelu(x);
    // The others are x·σ(g(x)).
    const bool silu = kKind == Kind::kSilu;
    const float sigmoid = Reciprocal(1 + Exp(silu ? -x : -x * (ops::kGeluLinear + ops::kGeluCubic * x * x)));
    const float steepness = silu ? 1 : ops::kGeluLinear + 3 * ops::kGeluCubic * x * x;
    return {x * sigmoid, sigmoid * (1 + x * steepness * (1 - sigmoid))};
  }

  static GRAFT_DEVICE Point ExactGelu(float x) {
    constexpr std::array<float, 5> kTerms = ops::TailTerms();
    const float density = ops::kNormalPeak * Exp(-x * x / 2);
    const float t = Reciprocal(1 + ops::kTailScale * fabsf(x));
    float series = 0;
    GRAFT_UNROLL
    for (int i = 4; i >= 0; --i) series = (series + kTerms[i]) * t;
    const float below = x < 0 ? density * series : 1 - density * series;
    return {x * below, below + x * density};
  }
};

// `up` and `d_up` are absent without a gate. With `dy` it is the backward pass, and y is the gradient of x.
template <typename View, typename Curve, bool kBackward>
struct ActivateBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const Pack in = LoadPack(x, row, column);
    const Pack gradient = kBackward ? LoadPack(dy, row, column) : Pack{};
    const Pack factors = up ? LoadPack(up, row, column) : MakePack([](int) { return 1.0F; });
    std::array<typename Curve::Point, kPack> points;
    GRAFT_UNROLL
    for (int i = 0; i < kPack; ++i) points[i] = Curve::At(in[i]);
    StorePack(MakePack([&](int i) {
                return (kBackward ? gradient[i] * points[i].slope : points[i].value) * factors[i];
              }),
              y, row, column);
    if (kBackward && up)
      StorePack(MakePack([&](int i) { return gradient[i] * points[i].value; }), d_up, row, column);
  }

  View x, up, y, dy, d_up;
};

template <bool kBackward>
void LaunchActivation(CudaDevice& device, ops::Activation activation, const Matrix& x, const Matrix& dy,
                      const Matrix& y) {
  const int width = activation.gated ? x.columns / 2 : x.columns;
  const auto second_half = [&](const Matrix& both) {
    return both.columns > width ? both.Columns({width, width}) : Matrix();
  };
  WithViews(
      true,
      [&]<typename View>(const View& first, const auto&... others) {
        const auto launch_if = [&]<ops::Curve kKind>() {
          if (activation.curve == kKind)
            LaunchPacks(device, x.rows, width, ActivateBody<View, Curve<kKind>, kBackward>{first, others...});
        };
        launch_if.template operator()<ops::Curve::kGelu>();
        launch_if.template operator()<ops::Curve::kExactGelu>();
        launch_if.template operator()<ops::Curve::kSilu>();
        launch_if.template operator()<ops::Curve::kRelu>();
        launch_if.template operator()<ops::Curve::kTanh>();
      },
      x.Columns({0, width}), second_half(x), y.Columns({0, width}), dy, second_half(y));
}

inline void Execute(CudaDevice& device, const ops::Activate& op) {
  LaunchActivation<false>(device, op.activation, op.x, {}, op.y);
}

inline void Execute(CudaDevice& device, const ops::ActivateBackward& op) {
  LaunchActivation<true>(device, op.activation, op.x, op.dy, op.dx);
}

}  // namespace graft::cuda
