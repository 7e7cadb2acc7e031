#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/one_row.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/nf4-inl.h"
#include "kernels/cpu/one_row.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr bool kDotsInOrder = kLooksUpBytes && std::is_same_v<T, float>;

// Unless kDotsInOrder, `x` has its even columns first, and then its odd ones.
template <typename T>
HWY_INLINE float DotNf4(const FrozenMatrix& weight, int64_t row, const float* x) {
  const auto* codes = reinterpret_cast<const uint8_t*>(weight.data + row * weight.row_bytes());
  const float* scales = weight.scales + row * weight.columns / kNf4Block;
  const int64_t pairs = weight.columns / 2;
  Floats evens = Splat(0);
  Floats odds = Splat(0);
  for (int64_t first = 0; first < pairs; first += kNf4Block / 2) {
    if constexpr (kDotsInOrder<T>) {
      Floats block = Splat(0);
      ForEachLevelVector(codes + first, [&](int column, Floats levels) {
        block = hn::MulAdd(levels, Read(x + 2 * first + column), block);
      });
      evens = hn::MulAdd(block, Splat(*scales++), evens);
    } else {
      ForEachNf4Vector<T>(codes + first, *scales++, [&](int64_t pair, Floats even, Floats odd) {
        evens = hn::MulAdd(even, Read(x + first + pair), evens);
        odds = hn::MulAdd(odd, Read(x + pairs + first + pair), odds);
      });
    }
  }
  return Total(evens + odds);
}

template <typename T>
HWY_INLINE float DotDense(const T* weights, int count, const float* x) {
  Floats first = Splat(0);
  Floats second = Splat(0);
  for (int i = 0; i < count; i += 2 * kLanes) {
    first = hn::MulAdd(Read(weights + i), Read(x + i), first);
    second = hn::MulAdd(Read(weights + i + kLanes), Read(x + i + kLanes), second);
  }
  return Total(first + second);
}

}  // namespace

void DotRows(const Matrix& x, const FrozenMatrix& weight, const float* bias, const Matrix& y) {
  thread_local Scratch scratch;
  auto* inputs = scratch.Get<float>(x.columns);
  const bool nf4 = weight.format == Format::kNf4;
  WithType(x.type, [&]<typename T>(T) {
    if (!nf4 || kDotsInOrder<T>) {
      Convert(x.Row<T>(0), x.columns, inputs);
    } else {
      for (int i = 0; i < x.columns; ++i)
        inputs[i % 2 * (x.columns / 2) + i / 2] = static_cast<float>(x.Row<T>(0)[i]);
    }
    for (int row = 0; row < weight.rows; ++row) {
      const float sum = nf4 ? DotNf4<T>(weight, row, inputs)
                        : weight.format == Format::kBFloat16
                            ? DotDense(weight.Dense().Row<BFloat16>(row), x.columns, inputs)
                            : DotDense(weight.Dense().Row<float>(row), x.columns, inputs);
      y.Set(0, row, bias == nullptr ? sum : sum + bias[row]);
    }
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(DotRows);
void MultiplyOneRow(const Matrix& x, const FrozenMatrix& weight, const float* bias, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(DotRows)(x, weight, bias, y);
}

}  // namespace graft::cpu
#endif
