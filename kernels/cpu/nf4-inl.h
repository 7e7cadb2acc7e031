// From a block of NF4 codes to vectors of weights. It is compiled once for each instruction set.
#if defined(GRAFT_NF4_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAFT_NF4_INL_H
#undef GRAFT_NF4_INL_H
#else
#define GRAFT_NF4_INL_H
#endif

#include <bit>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<hn::ScalableTag<float>> kIntegers;
inline constexpr std::array<float, 16> kLevels = Nf4Levels();

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
inline constexpr bool kLooksUpBytes = true;

// Calls visit(column, levels) with the levels of a block's codes, in order. AVX2 has no quick way to choose
// among 16 floats, so each of their four bytes is looked up by itself.
template <typename Visit>
HWY_INLINE void ForEachLevelVector(const uint8_t* codes, Visit visit) {
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<uint16_t> halves;
  alignas(16) static constexpr auto kPlanes = [] {
    std::array<uint8_t, 64> planes{};
    for (int i = 0; i < 64; ++i) planes[i] = std::bit_cast<uint32_t>(kLevels[i % 16]) >> (i / 16 * 8);
    return planes;
  }();
  // Each byte of codes, widened, goes where the interleaving below will bring it back in order.
  static constexpr auto kPlaces = [] {
    std::array<uint8_t, 32> places{};
    for (int i = 0; i < 32; ++i) places[i] = i % 2 == 1 ? 0x80 : i % 16 / 4 * 4 + i / 16 * 2 + i % 4 / 2;
    return places;
  }();
#pragma GCC unroll 2
  for (int column = 0; column < kNf4Block; column += 32) {
    const auto pairs = hn::BitCast(halves, hn::TableLookupBytesOr0(hn::LoadDup128(bytes, codes + column / 2),
                                                                   hn::LoadU(bytes, kPlaces.data())));
    const auto indices =
        hn::And(hn::Or(hn::ShiftRight<4>(pairs), hn::ShiftLeft<8>(pairs)), hn::Set(halves, 0x0f0f));
    const auto plane = [&](int index) {
      return hn::TableLookupBytes(hn::LoadDup128(bytes, &kPlanes[16 * index]), hn::BitCast(bytes, indices));
    };
    const auto emit = [&](int at, auto low, auto high) {
      visit(at, hn::BitCast(kFloats, hn::ZipLower(kWords, low, high)));
      visit(at + kLanes, hn::BitCast(kFloats, hn::ZipUpper(kWords, low, high)));
    };
    emit(column, hn::ZipLower(halves, plane(0), plane(1)), hn::ZipLower(halves, plane(2), plane(3)));
    emit(column + 2 * kLanes, hn::ZipUpper(halves, plane(0), plane(1)),
         hn::ZipUpper(halves, plane(2), plane(3)));
  }
}
#else
inline constexpr bool kLooksUpBytes = false;

template <typename Visit>
void ForEachLevelVector(const uint8_t* codes, Visit visit);
#endif

// The 16 weights that a block's codes stand for, rounded to T.
template <typename T>
class BlockLevels {
 public:
  HWY_INLINE explicit BlockLevels(float scale) {
    for (int i = 0; i < 16; i += kLanes) {
      Floats levels = Read(&kLevels[i]) * Splat(scale);
      if (std::is_same_v<T, BFloat16>) levels = Widen(RoundToBFloat16(levels));
      Write(levels, &levels_[i]);
    }
  }

  HWY_INLINE Floats operator[](Words codes) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::TableLookupLanes(Read(levels_.data()), hn::IndicesFromVec(kFloats, codes));
#else
    return hn::GatherIndex(kFloats, levels_.data(), hn::BitCast(kIntegers, codes));
#endif
  }

 private:
  std::array<float, 16> levels_;
};

// Calls visit(pair, even, odd) with a block's weights at the columns 2·pair, 2·pair + 2 and so on, and with
// those after them.
template <typename T, typename Visit>
HWY_INLINE void ForEachNf4Vector(const uint8_t* codes, float scale, Visit visit) {
  const hn::Rebind<uint8_t, hn::ScalableTag<float>> bytes;
  const BlockLevels<T> levels(scale);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kNf4Block / 2; i += kLanes) {
    const Words pairs = hn::PromoteTo(kWords, hn::LoadU(bytes, codes + i));
    visit(i, levels[hn::ShiftRight<4>(pairs)], levels[hn::And(pairs, hn::Set(kWords, 15))]);
  }
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
