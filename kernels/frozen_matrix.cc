#include "kernels/frozen_matrix.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/parallel_tasks.h"

namespace graft {
namespace {

float LargestMagnitude(std::span<const float> values) {
  const size_t count = values.size();
  float largest = 0;
#pragma omp simd reduction(max : largest)
  for (size_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
  return largest;
}

template <typename T>
std::span<T> BlockAt(std::span<T> values, size_t block, size_t block_size) {
  return values.subspan(block * block_size, std::min(block_size, values.size() - block * block_size));
}

// The 256 values of the dynamic 8-bit type (Dettmers, 2016): decade k from the smallest has 2^k steps.
std::vector<float> DynamicLevels() {
  std::vector<float> levels = {0, 1};
  for (int decade = 0; decade < 7; ++decade) {
    const int steps = 1 << decade;
    for (int step = 0; step < steps; ++step) {
      const auto level = static_cast<float>((0.1 + 0.9 * (step + 0.5) / steps) * std::pow(10.0, decade - 6));
      levels.insert(levels.end(), {level, -level});
    }
  }
  std::ranges::sort(levels);
  return levels;
}

// On CPUs bitsandbytes finds levels in a table over [-1, 1], so about 1 in 500 is not the nearest.
float OnLookupGrid(float unit) {
  constexpr float kSteps = 65535;
  return 2 * std::round((unit + 1) / 2 * kSteps) / kSteps - 1;
}

// Rounds scales to what bitsandbytes' double quantization keeps of them: 8 bits each, around their mean.
void DoubleQuantize(std::span<float> scales) {
  constexpr size_t kBlock = 256;
  static const std::vector<float> levels = DynamicLevels();
  const auto mean = static_cast<float>(std::accumulate(scales.begin(), scales.end(), 0.0) /
                                       static_cast<double>(scales.size()));
  for (float& scale : scales) scale -= mean;
#pragma omp parallel for
  for (size_t block = 0; block < DivideUp(scales.size(), kBlock); ++block) {
    const std::span<float> offsets = BlockAt(scales, block, kBlock);
    const float largest = LargestMagnitude(offsets);
    for (float& offset : offsets) {
      const float unit = largest > 0 ? OnLookupGrid(offset / largest) : 0;
      auto nearest = std::lower_bound(levels.begin() + 1, levels.end() - 1, unit);
      if (unit - nearest[-1] <= *nearest - unit) --nearest;
      offset = *nearest * largest + mean;
    }
  }
}

// Counts the midpoints below the value. Unlike a search, that has no branch and vectorizes.
uint8_t NearestNf4Code(float unit) {
  constexpr auto kLevels = Nf4Levels();
  int code = 0;
#pragma GCC unroll 15
  for (int i = 0; i < 15; ++i) code += unit > (kLevels[i] + kLevels[i + 1]) / 2 ? 1 : 0;
  return static_cast<uint8_t>(code);
}

// Writes the codes of `values`, which start at a block boundary, to `to`, and each block's scale to `scales`.
void EncodeNf4(std::span<const float> values, const FrozenMatrix& to, float* scales) {
  std::vector<uint8_t> codes(values.size());
  for (size_t block = 0; block < DivideUp<size_t>(values.size(), kNf4Block); ++block) {
    const std::span<const float> weights = BlockAt(values, block, kNf4Block);
    scales[block] = LargestMagnitude(weights);
    const float inverse = scales[block] > 0 ? 1 / scales[block] : 0;
    uint8_t* block_codes = &codes[block * kNf4Block];
#pragma omp simd
    for (size_t i = 0; i < weights.size(); ++i) block_codes[i] = NearestNf4Code(weights[i] * inverse);
  }
  for (int64_t row = 0; row < to.rows; ++row) {
    const uint8_t* from = &codes[row * to.columns];
    std::byte* packed = to.data + row * to.row_bytes();
    const int64_t pairs = to.columns / 2;
    for (int64_t i = 0; i < pairs; ++i)
      packed[i] = static_cast<std::byte>(from[2 * i] << 4 | from[2 * i + 1]);
    if (to.columns % 2 != 0) packed[pairs] = static_cast<std::byte>(from[2 * pairs] << 4);
  }
}

void EncodeInt8(std::span<const float> values, const FrozenMatrix& to) {
  for (int row = 0; row < to.rows; ++row) {
    const std::span<const float> weights = BlockAt(values, row, to.columns);
    const float largest = LargestMagnitude(weights);
    const float inverse = largest > 0 ? 127 / largest : 0;
    to.scales[row] = largest / 127;
    std::ranges::transform(weights, reinterpret_cast<int8_t*>(to.data + row * to.row_bytes()),
                           [=](float weight) { return static_cast<int8_t>(std::rint(weight * inverse)); });
  }
}

void EncodeFloat8Rows(std::span<const float> values, const FrozenMatrix& to) {
  for (int row = 0; row < to.rows; ++row) {
    const std::span<const float> weights = BlockAt(values, row, to.columns);
    const float scale = to.scales[row] = GetFloat8Scale(LargestMagnitude(weights));
    std::ranges::transform(weights, to.data + row * to.row_bytes(),
                           [=](float weight) { return EncodeFloat8(weight / scale); });
  }
}

void EncodeDense(std::span<const float> values, const Matrix& to) {
  WithType(to.type, [&]<typename T>(T) {
    std::ranges::transform(values, to.Row<T>(0), [](float value) { return static_cast<T>(value); });
  });
}

}  // namespace

void Encode(const ValueReader& read, const FrozenMatrix& to, bool decoded) {
  constexpr int kTaskRows = kNf4Block;  // Each task then starts at a block boundary, for any column count.
  const int64_t value_count = int64_t{to.rows} * to.columns;
  std::vector<float> block_scales(to.format == Format::kNf4 ? DivideUp<int64_t>(value_count, kNf4Block) : 0);
  ParallelTasks(DivideUp(to.rows, kTaskRows), [&](int64_t task) {
    const int first_row = static_cast<int>(task) * kTaskRows;
    const FrozenMatrix slice = to.Rows({first_row, std::min(kTaskRows, to.rows - first_row)});
    const int64_t offset = int64_t{first_row} * to.columns;
    std::vector<float> values(static_cast<size_t>(slice.rows) * slice.columns);
    read(offset, values);
    if (to.format == Format::kNf4) {
      EncodeNf4(values, slice, &block_scales[offset / kNf4Block]);
    } else if (to.format == Format::kInt8) {
      EncodeInt8(values, slice);
    } else if (to.format == Format::kFloat8) {
      EncodeFloat8Rows(values, slice);
    } else {
      EncodeDense(values, slice.Dense());
    }
  });
  if (to.format != Format::kNf4) return;
  if (!decoded) DoubleQuantize(block_scales);
  const int64_t step = to.columns_per_scale();
  for (int64_t i = 0; i < value_count / step; ++i) to.scales[i] = block_scales[i * step / kNf4Block];
}

void RoundRowsToFloat8(const Matrix& x, const FrozenMatrix& weight, bool backward, const Matrix& rounded) {
  const auto get_column_scale = [&](int column) { return backward ? weight.scales[column] : 1; };
  ParallelTasks(x.rows, [&](int64_t row) {
    std::vector<float> values(x.columns);
    for (int column = 0; column < x.columns; ++column)
      values[column] = x.Get(row, column) * get_column_scale(column);
    const float scale = GetFloat8Scale(LargestMagnitude(values));
    for (int column = 0; column < x.columns; ++column)
      rounded.Set(row, column, RoundToFloat8(values[column] / scale) * scale / get_column_scale(column));
  });
}

ValueReader MakeValueReader(std::span<const float> values) {
  return [values](int64_t offset, std::span<float> slice) {
    std::ranges::copy(values.subspan(offset, slice.size()), slice.begin());
  };
}

}  // namespace graft
