#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

// The E4M3 format of Micikevicius et al. (2022): a sign, 4 exponent bits with a bias of 7, and 3 mantissa
// bits.
namespace graft {

inline constexpr float kFloat8Max = 448;
inline constexpr uint32_t kFloatExponentMask = 0x7f800000;

// The smallest power of two, from 2^-100 up, that divides `max_magnitude` into FP8's range. A power of two
// makes a scaled FP8 value exact in bf16, so a device with no FP8 instructions can multiply the same numbers.
constexpr float GetFloat8Scale(float max_magnitude) {
  const uint32_t rounded_up = std::bit_cast<uint32_t>(max_magnitude / kFloat8Max) + 0x7fffff;
  const auto scale = std::bit_cast<float>(rounded_up & kFloatExponentMask);
  return scale < 0x1p-100F ? 0x1p-100F : scale;
}

// Rounds to the nearest FP8 value, ties to even. Requires |value| <= kFloat8Max. NaN stays NaN.
constexpr float RoundToFloat8(float value) {
  const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & kFloatExponentMask);
  // In a sum with `shift`, float32's last mantissa bit has the weight of FP8's.
  const float shift = (power < 0x1p-6F ? 0x1p-6F : power) * 0x1.8p20F;
  return (value + shift) - shift;
}

// Requires |value| <= kFloat8Max, or NaN.
constexpr std::byte EncodeFloat8(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 31 << 7;
  const float magnitude = RoundToFloat8(value < 0 ? -value : value);
  if (!(magnitude <= kFloat8Max)) return std::byte{0x7f};
  if (magnitude < 0x1p-6F) return static_cast<std::byte>(sign | static_cast<uint32_t>(magnitude * 0x1p9F));
  return static_cast<std::byte>(sign | ((std::bit_cast<uint32_t>(magnitude) >> 20) - ((127 - 7) << 3)));
}

constexpr float DecodeFloat8(std::byte code) {
  const uint32_t bits = static_cast<uint32_t>(code) & 0x7f;
  if (bits == 0x7f) return std::bit_cast<float>(0x7fc00000);
  const float magnitude =
      bits < 8 ? static_cast<float>(bits) * 0x1p-9F : std::bit_cast<float>((bits + ((127 - 7) << 3)) << 20);
  return static_cast<uint32_t>(code) < 0x80 ? magnitude : -magnitude;
}

}  // namespace graft
