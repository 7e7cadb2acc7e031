// RMSNorm and LayerNorm. The backward pass recomputes a row's statistics: it has to read the row anyway.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

// The mean of term(index, lanes) over `width` elements.
template <typename Term>
HWY_INLINE float Mean(int width, Term term) {
  Floats sum = Splat(0);
  ForEachVector(width, [&](int i, auto lanes) { sum = sum + Keep(term(i, lanes), lanes); });
  return Total(sum) / static_cast<float>(width);
}

// A run of elements, read with their mean and scale taken out.
template <typename T>
struct Normalized {
  Normalized(const T* start, const ops::NormWeights& weights) : x(start) {
    if (weights.centered) mean = Mean(weights.width, [&](int i, auto lanes) { return Read(x + i, lanes); });
    const float variance =
        Mean(weights.width, [&](int i, auto lanes) { return At(i, lanes) * At(i, lanes); });
    inverse_deviation = 1 / std::sqrt(variance + weights.epsilon);
  }

  HWY_INLINE Floats At(int i, auto lanes) const {
    return (Read(x + i, lanes) - Splat(mean)) * Splat(inverse_deviation);
  }

  const T* x;
  float mean = 0;
  float inverse_deviation = 1;
};

}  // namespace

void Norm(const ops::Norm& op) {
  const ops::NormWeights weights = op.weights;
  ForEachRow(op.x, [&]<typename T>(T, int row) {
    for (int first = 0; first < op.x.columns; first += weights.width) {
      const Normalized<T> unit(op.x.Row<T>(row) + first, weights);
      T* y = op.y.Row<T>(row) + first;
      ForEachVector(weights.width, [&](int i, auto lanes) {
        const Floats bias = weights.bias == nullptr ? Splat(0) : Read(weights.bias + i, lanes);
        Write(hn::MulAdd(unit.At(i, lanes), Read(weights.scale + i, lanes), bias), y + i, lanes);
      });
    }
  });
}

void NormBackward(const ops::NormBackward& op) {
  const ops::NormWeights weights = op.weights;
  ForEachRow(op.x, [&]<typename T>(T, int row) {
    for (int first = 0; first < op.x.columns; first += weights.width) {
      const Normalized<T> unit(op.x.Row<T>(row) + first, weights);
      const T* dy = op.dy.Row<T>(row) + first;
      const T* addend = op.addend ? op.addend.Row<T>(row) + first : nullptr;
      T* dx = op.dx.Row<T>(row) + first;
      const auto d_unit = [&](int i, auto lanes) {
        return Read(dy + i, lanes) * Read(weights.scale + i, lanes);
      };
      const float mean = weights.centered ? Mean(weights.width, d_unit) : 0;
      const float along =
          Mean(weights.width, [&](int i, auto lanes) { return d_unit(i, lanes) * unit.At(i, lanes); });
      ForEachVector(weights.width, [&](int i, auto lanes) {
        const Floats across = hn::NegMulAdd(unit.At(i, lanes), Splat(along), d_unit(i, lanes) - Splat(mean));
        Write(hn::MulAdd(across, Splat(unit.inverse_deviation),
                         addend == nullptr ? Splat(0) : Read(addend + i, lanes)),
              dx + i, lanes);
      });
    }
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Norm);
void Execute(const ops::Norm& op) { HWY_DYNAMIC_DISPATCH(Norm)(op); }

void Execute(const ops::NormAndRotate& op) {
  op.Expand([](const auto& part) { Execute(part); });
}

void Execute(const ops::InverseNorms& op) {
  ParallelRows(op.up.rows, [&](int i) { op.inverses[i] = 1 / std::sqrt(op.Square(i)); });
}

HWY_EXPORT(NormBackward);
void Execute(const ops::NormBackward& op) { HWY_DYNAMIC_DISPATCH(NormBackward)(op); }

}  // namespace graft::cpu
#endif
