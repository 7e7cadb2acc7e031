// What every Highway kernel uses. Like them, it is compiled once for each instruction set.
#if defined(GRAFT_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_VECTORS_INL_H
#undef GRAFT_VECTORS_INL_H
#else
#define GRAFT_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <type_traits>

#include "kernels/cpu/execute.h"
#include "kernels/cpu/threads.h"

// Highway 1.0 lacks the bf16 instructions. ChooseInstructions allows these targets only with them.
#undef GRAFT_NATIVE_BFLOAT16
#define GRAFT_NATIVE_BFLOAT16 (HWY_ARCH_X86 && HWY_TARGET < HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kWords;
inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalves;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::RebindToUnsigned<hn::ScalableTag<float>>>;
using Halves = hn::Vec<hn::Rebind<uint16_t, hn::ScalableTag<float>>>;

// A number of lanes: either Whole, or an int for the last, partial vector of a row.
using Whole = std::integral_constant<int, kLanes>;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE float Total(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float Largest(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

// `values` in the first `lanes` lanes, and `rest` in the others.
HWY_INLINE Floats Keep(Floats values, Whole, float = 0) { return values; }
HWY_INLINE Floats Keep(Floats values, int lanes, float rest = 0) {
  return hn::IfThenElse(hn::FirstN(kFloats, lanes), values, Splat(rest));
}

// The first `lanes` elements of a vector, or all. The others are read as zeros, and their memory is left
// alone.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const void* from, Whole) {
  return hn::LoadU(tag, static_cast<const hn::TFromD<Tag>*>(from));
}
template <typename Tag>
HWY_INLINE void StoreFirst(hn::Vec<Tag> values, Tag tag, void* to, Whole) {
  hn::StoreU(values, tag, static_cast<hn::TFromD<Tag>*>(to));
}
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const void* from, int lanes) {
  return hn::MaskedLoad(hn::FirstN(tag, lanes), tag, static_cast<const hn::TFromD<Tag>*>(from));
}
template <typename Tag>
HWY_INLINE void StoreFirst(hn::Vec<Tag> values, Tag tag, void* to, int lanes) {
  hn::BlendedStore(values, hn::FirstN(tag, lanes), tag, static_cast<hn::TFromD<Tag>*>(to));
}
#else
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const void* from, int lanes) {
  std::array<hn::TFromD<Tag>, hn::MaxLanes(Tag())> padded{};
  std::memcpy(padded.data(), from, lanes * sizeof padded[0]);
  return hn::LoadU(tag, padded.data());
}
template <typename Tag>
HWY_INLINE void StoreFirst(hn::Vec<Tag> values, Tag tag, void* to, int lanes) {
  std::array<hn::TFromD<Tag>, hn::MaxLanes(Tag())> padded;
  hn::StoreU(values, tag, padded.data());
  std::memcpy(to, padded.data(), lanes * sizeof padded[0]);
}
#endif

// The bits of each value as a bf16. Highway 1.0 truncates instead of rounding.
HWY_INLINE Halves RoundToBFloat16(Floats values) {
#if GRAFT_NATIVE_BFLOAT16
  Halves rounded;
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded.raw) : "v"(values.raw));
  return rounded;
#else
  const Words bits = hn::BitCast(kWords, values);
  const Words odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const Words rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(kWords, 0x7fff))));
  return hn::TruncateTo(kHalves, hn::IfThenElse(hn::RebindMask(kWords, hn::Eq(values, values)), rounded,
                                                hn::Set(kWords, 0x7fc0)));
#endif
}

HWY_INLINE Floats Widen(Halves bits) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, bits)));
}

template <typename Lanes = Whole>
HWY_INLINE Floats Read(const float* from, Lanes lanes = {}) {
  return LoadFirst(kFloats, from, lanes);
}
template <typename Lanes = Whole>
HWY_INLINE Floats Read(const BFloat16* from, Lanes lanes = {}) {
  return Widen(LoadFirst(kHalves, from, lanes));
}

template <typename Lanes = Whole>
HWY_INLINE void Write(Floats values, float* to, Lanes lanes = {}) {
  StoreFirst(values, kFloats, to, lanes);
}
template <typename Lanes = Whole>
HWY_INLINE void Write(Floats values, BFloat16* to, Lanes lanes = {}) {
  StoreFirst(RoundToBFloat16(values), kHalves, to, lanes);
}

// Calls visit(index, lanes) for each vector of a row of `count` elements.
template <typename Visit>
HWY_INLINE void ForEachVector(int count, Visit visit) {
  int index = 0;
  for (; index + kLanes <= count; index += kLanes) visit(index, Whole());
  if (index < count) visit(index, count - index);
}

// Calls visit(T(), row) in parallel for each row of `matrix`, whose elements have type T.
template <typename Visit>
HWY_INLINE void ForEachRow(const Matrix& matrix, Visit visit) {
  WithType(matrix.type, [&](auto zero) { ParallelRows(matrix.rows, [&](int row) { visit(zero, row); }); });
}

template <typename From, typename To>
HWY_INLINE void Convert(const From* from, int count, To* to) {
  ForEachVector(count, [&](int i, auto lanes) { Write(Read(from + i, lanes), to + i, lanes); });
}

// 2ⁿ·eʳ, to 2e-7, in half the time of Highway's. x is clamped, as denormal results would be slow, which
// loses a NaN.
HWY_INLINE Floats Exp(Floats x) {
  const Floats rounder = Splat(0x1.8p23F);  // A sum with it has its integer part in its last bits.
  x = hn::Min(hn::Max(x, Splat(-60)), Splat(80));
  const Floats n = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), rounder);
  const Floats r = hn::NegMulAdd(n - rounder, Splat(std::numbers::ln2_v<float>), x);
  Floats series = Splat(1.0F / 720);
#pragma GCC unroll 6
  for (const float factorial : {120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F})
    series = hn::MulAdd(series, r, Splat(1 / factorial));
  return hn::BitCast(kFloats,
                     hn::Add(hn::BitCast(kWords, series), hn::ShiftLeft<23>(hn::BitCast(kWords, n))));
}

HWY_INLINE Floats Sigmoid(Floats x) { return Splat(1) / (Splat(1) + Exp(hn::Neg(x))); }

HWY_INLINE float LargestOf(const float* values, int count) {
  Floats largest = Splat(values[0]);
  ForEachVector(count, [&](int i, auto lanes) {
    largest = hn::Max(largest, Keep(Read(values + i, lanes), lanes, values[0]));
  });
  return Largest(largest);
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
