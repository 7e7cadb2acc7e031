#pragma once

#include <bit>
#include <cstdint>

namespace graft {

// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  // Rounds to the nearest, ties to even. NaN stays NaN.
  constexpr explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16) & 1U)) >> 16);
  }
  constexpr explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

}  // namespace graft
