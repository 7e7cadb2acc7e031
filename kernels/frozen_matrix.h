#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>

#include "kernels/float8.h"
#include "kernels/matrix.h"

namespace graft {

enum class Format : int32_t {
  kNf4,     // bitsandbytes' 4-bit NormalFloat: two codes a byte, the first in the high half.
  kInt8,    // One signed byte a weight, one scale a row.
  kFloat8,  // One E4M3 byte a weight, one power-of-two scale a row.
  kBFloat16,
  kFloat32,
};

constexpr Format DenseFormat(Type type) {
  return type == Type::kFloat32 ? Format::kFloat32 : Format::kBFloat16;
}

inline constexpr int kNf4Block = 64;

// The quantiles of a normal distribution that NF4's codes stand for (Dettmers et al., 2023, appendix E).
constexpr std::array<float, 16> Nf4Levels() {
  return {-1.0F,
          -0.6961928009986877F,
          -0.5250730514526367F,
          -0.39491748809814453F,
          -0.28444138169288635F,
          -0.18477343022823334F,
          -0.09105003625154495F,
          0.0F,
          0.07958029955625534F,
          0.16093020141124725F,
          0.24611230194568634F,
          0.33791524171829224F,
          0.44070982933044434F,
          0.5626170039176941F,
          0.7229568362236023F,
          1.0F};
}

// The code of an even or an odd column, from the byte that holds it.
constexpr int Nf4Code(std::byte pair, int column) {
  return static_cast<int>(pair) >> (column % 2 == 0 ? 4 : 0) & 15;
}

// The level of a code in Format::kInt8 or Format::kFloat8.
constexpr float DecodeByte(Format format, std::byte code) {
  return format == Format::kFloat8 ? DecodeFloat8(code) : static_cast<float>(static_cast<int8_t>(code));
}

// A view of a base model's weights, [outputs, inputs]. A quantized weight is its code's level times its
// scale. Rows are self-contained, so matrices that were quantized apart can be stacked into one.
struct FrozenMatrix {
  Format format = Format::kFloat32;
  int rows = 0;
  int columns = 0;
  std::byte* data = nullptr;
  float* scales = nullptr;

  constexpr bool quantized() const { return format != Format::kBFloat16 && format != Format::kFloat32; }

  constexpr int64_t row_bytes() const {
    if (format == Format::kNf4) return DivideUp(columns, 2);
    return int64_t{columns} * (quantized() ? 1 : SizeOf(Dense().type));
  }

  // NF4's blocks run over the flattened matrix. Where they straddle rows, a block's scale is repeated.
  constexpr int columns_per_scale() const {
    return format == Format::kNf4 ? std::gcd(columns, kNf4Block) : columns;
  }
  constexpr int64_t scales_per_row() const { return quantized() ? columns / columns_per_scale() : 0; }

  constexpr FrozenMatrix Rows(Range range) const {
    return {format, range.count, columns, data + range.begin * row_bytes(),
            scales + range.begin * scales_per_row()};
  }

  // Requires !quantized().
  constexpr Matrix Dense() const {
    return Matrix::Dense(data, format == Format::kFloat32 ? Type::kFloat32 : Type::kBFloat16, rows, columns);
  }

  // One weight: the definition that the devices' fast decoders are tested against.
  constexpr float Get(int64_t row, int column) const {
    if (!quantized()) return Dense().Get(row, column);
    const float scale = scales[row * scales_per_row() + column / columns_per_scale()];
    const std::byte* codes = data + row * row_bytes();
    if (format != Format::kNf4) return DecodeByte(format, codes[column]) * scale;
    return Nf4Levels()[Nf4Code(codes[column / 2], column)] * scale;
  }
};

// Fills `values` with a row-major matrix's elements from `offset` on. It is called for whole rows, from
// several threads at once.
using ValueReader = std::function<void(int64_t offset, std::span<float> values)>;
// `values` must outlive the reader.
ValueReader MakeValueReader(std::span<const float> values);

// Stores one whole matrix in `to`, which is in host memory. NF4's scales are rounded to 8 bits, unless the
// values are `decoded` from NF4 and must come out as they are.
void Encode(const ValueReader& read, const FrozenMatrix& to, bool decoded = false);

// rounded = x as ops::FrozenProduct rounds it for `weight`, which is in Format::kFloat8. All are in host
// memory.
void RoundRowsToFloat8(const Matrix& x, const FrozenMatrix& weight, bool backward, const Matrix& rounded);

}  // namespace graft
