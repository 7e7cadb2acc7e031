// Frozen weights to the compute type.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/decode.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/nf4-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTile = kPanelColumns;

constexpr auto kFloat8Levels = [] {
  std::array<float, 256> levels{};
  for (int code = 0; code < 256; ++code) levels[code] = DecodeFloat8(static_cast<std::byte>(code));
  return levels;
}();

HWY_INLINE void WriteInterleaved(Floats even, Floats odd, float* to) {
  hn::StoreInterleaved2(even, odd, kFloats, to);
}
// They are already rounded.
HWY_INLINE void WriteInterleaved(Floats even, Floats odd, BFloat16* to) {
  const Words pairs = hn::Or(hn::ShiftRight<16>(hn::BitCast(kWords, even)), hn::BitCast(kWords, odd));
  const hn::Repartition<uint16_t, hn::ScalableTag<float>> halves;
  hn::StoreU(hn::BitCast(halves, pairs), halves, &to->bits);
}

template <typename T>
HWY_INLINE void DecodeNf4Block(const uint8_t* codes, float scale, T* to) {
  if constexpr (kLooksUpBytes) {
    ForEachLevelVector(codes, [&](int column, Floats levels) { Write(levels * Splat(scale), to + column); });
  } else {
    ForEachNf4Vector<T>(codes, scale, [&](int64_t pair, Floats even, Floats odd) {
      WriteInterleaved(even, odd, to + 2 * pair);
    });
  }
}

template <typename T>
void DecodeAs(const FrozenMatrix& weight, int first, const Matrix& to) {
  const bool whole_blocks = weight.columns % kNf4Block == 0;
  const int64_t row_bytes = weight.row_bytes();
  for (int64_t row = 0; row < to.rows; ++row) {
    const std::byte* codes = weight.data + row * row_bytes;
    T* out = to.Row<T>(row);
    if (weight.format == Format::kNf4 && whole_blocks) {
      const float* scales = weight.scales + (row * weight.columns + first) / kNf4Block;
      for (int i = 0; i < to.columns; i += kNf4Block) {
        DecodeNf4Block(reinterpret_cast<const uint8_t*>(codes) + (first + i) / 2, scales[i / kNf4Block],
                       out + i);
      }
    } else if (weight.format == Format::kInt8 && whole_blocks) {
      const hn::Rebind<int8_t, hn::ScalableTag<float>> bytes;
      for (int i = 0; i < to.columns; i += kLanes) {
        const auto levels =
            hn::PromoteTo(kIntegers, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(codes) + first + i));
        Write(hn::ConvertTo(kFloats, levels) * Splat(weight.scales[row]), out + i);
      }
    } else if (weight.format == Format::kFloat8) {
      for (int i = 0; i < to.columns; ++i)
        out[i] = static_cast<T>(kFloat8Levels[static_cast<uint8_t>(codes[first + i])] * weight.scales[row]);
    } else if (weight.format == DenseFormat(to.type)) {
      std::copy_n(reinterpret_cast<const T*>(codes) + first, to.columns, out);
    } else if (weight.format == Format::kBFloat16) {
      Convert(reinterpret_cast<const BFloat16*>(codes) + first, to.columns, out);
    } else {
      for (int i = 0; i < to.columns; ++i) out[i] = static_cast<T>(weight.Get(row, first + i));
    }
  }
}

// A tile's rows are far apart, so the processor does not see the next one coming.
HWY_INLINE void PrefetchTile(const FrozenMatrix& weight, int first_row, int first_column) {
  const int64_t row_bytes = weight.row_bytes();
  const int64_t scales_per_row = weight.scales_per_row();
  const int64_t first_byte = first_column * row_bytes / weight.columns;
  const int64_t first_scale = first_column * scales_per_row / weight.columns;
  for (int64_t row = first_row; row < std::min(weight.rows, first_row + kTile); ++row) {
    __builtin_prefetch(weight.data + row * row_bytes + first_byte);
    __builtin_prefetch(weight.quantized()
                           ? static_cast<const void*>(weight.scales + row * scales_per_row + first_scale)
                           : weight.data + row * row_bytes + first_byte + 64);
  }
}

}  // namespace

void DecodeColumns(const FrozenMatrix& weight, int first_column, const Matrix& to) {
  WithType(to.type, [&]<typename T>(T) { DecodeAs<T>(weight, first_column, to); });
}

void DecodePanel(const FrozenMatrix& weight, Range rows, Range columns, bool transposed, Panel panel) {
  alignas(64) std::array<BFloat16, size_t{kTile} * kTile> values;
  for (int first = 0; first < (transposed ? columns : rows).count; first += kTile) {
    const auto cut = [&](Range depth) {
      return Range{depth.begin + first, std::min(kTile, depth.count - first)};
    };
    const Range down = transposed ? rows : cut(rows);
    const Range across = transposed ? cut(columns) : columns;
    PrefetchTile(weight, down.begin + kTile, across.begin);
    Matrix tile{reinterpret_cast<std::byte*>(values.data()), Type::kBFloat16, down.count, across.count,
                kTile};
    if (weight.format == Format::kBFloat16) {
      tile = weight.Dense().Rows(down).Columns(across);
    } else {
      DecodeAs<BFloat16>(weight.Rows(down), across.begin, tile);
    }
    Pack(tile, transposed, panel.From(first / 2, 0));
  }
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(DecodeColumns);
void Decode(const FrozenMatrix& weight, int first_column, const Matrix& to) {
  HWY_DYNAMIC_DISPATCH(DecodeColumns)(weight, first_column, to);
}

HWY_EXPORT(DecodePanel);
void DecodePaired(const FrozenMatrix& weight, Range rows, Range columns, bool transposed, Panel panel) {
  HWY_DYNAMIC_DISPATCH(DecodePanel)(weight, rows, columns, transposed, panel);
}

}  // namespace graft::cpu
#endif
