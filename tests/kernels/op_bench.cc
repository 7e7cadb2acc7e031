#include "tests/kernels/op_bench.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/reference/reference_device.h"

namespace graft {
namespace {

// bf16 keeps 8 bits, and a device may round twice where the reference rounds once.
void ExpectSameFrame(std::span<const float> actual, std::span<const float> expected, const Matrix& frame) {
  double squares = 0;
  double count = 0;
  for (const float value : expected) {
    if (std::isnan(value)) continue;
    squares += double{value} * value;
    ++count;
  }
  const double typical = std::sqrt(squares / std::max(1.0, count));
  const double precision = frame.type == Type::kFloat32 ? 1e-5 : 0x1p-7;
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool same = std::isnan(expected[i]) ? std::isnan(actual[i])
                                              : std::abs(actual[i] - expected[i]) <=
                                                    precision * (std::abs(expected[i]) + 3 * typical);
    ASSERT_TRUE(same) << actual[i] << " for " << expected[i] << " at row "
                      << static_cast<int>(i / frame.columns) - 1 << ", column " << i % frame.columns;
  }
}

}  // namespace

Matrix OpBench::Make(Type type, int rows, int columns, float spread, int frame_columns) {
  Matrix frame = Matrix::Dense(nullptr, type, rows + 2, columns + frame_columns);
  std::vector<std::byte> bytes(static_cast<size_t>(frame.rows) * frame.columns * SizeOf(type));
  frame.data = bytes.data();
  for (int row = 0; row < frame.rows; ++row) {
    for (int column = 0; column < frame.columns; ++column) {
      const bool inside = row > 0 && row <= rows && column < columns && spread != kNothing;
      frame.Set(row, column, inside ? spread * (2 * Uniform(key_ = Mix(key_, 0)) - 1) : NAN);
    }
  }
  frame.data = buffers_.emplace_back(device_.AllocateCopy<std::byte>(bytes)).get();
  return frames_.emplace_back(frame).Rows({1, rows}).Columns({0, columns});
}

FrozenMatrix OpBench::Frozen(Format format, int rows, int columns) {
  std::vector<float> values(static_cast<size_t>(rows) * columns);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = (Uniform(key_ = Mix(key_, 0)) - 0.5F) * Uniform(Mix(0, i / 64));
  FrozenMatrix matrix{format, rows, columns};
  std::vector<std::byte> data(rows * matrix.row_bytes());
  std::vector<float> scales(rows * matrix.scales_per_row());
  Encode(MakeValueReader(values), {format, rows, columns, data.data(), scales.data()});
  matrix.data = buffers_.emplace_back(device_.AllocateCopy<std::byte>(data)).get();
  matrix.scales = As<float>(buffers_.emplace_back(device_.AllocateCopy<float>(scales)));
  return matrix;
}

std::vector<float> OpBench::Read(const Matrix& frame) {
  std::vector<float> values(static_cast<size_t>(frame.rows) * frame.columns);
  std::vector<std::byte> bytes(values.size() * SizeOf(frame.type));
  device_.Download(frame.data, bytes.size(), bytes.data());
  const Matrix flat = Matrix::Dense(bytes.data(), frame.type, 1, static_cast<int>(values.size()));
  for (int i = 0; i < flat.columns; ++i) values[i] = flat.Get(0, i);
  return values;
}

void OpBench::Compare(Device& device, const std::function<void(OpBench&)>& scenario) {
  for (const int frame_columns : {0, 8, 3}) {
    ReferenceDevice reference(device.compute_type());
    OpBench actual(device, frame_columns);
    OpBench expected(reference, frame_columns);
    scenario(actual);
    scenario(expected);
    for (size_t i = 0; i < expected.frames_.size(); ++i) {
      SCOPED_TRACE(fmt::format("operand {}, with {} columns of frame", i, frame_columns));
      ExpectSameFrame(actual.Read(actual.frames_[i]), expected.Read(expected.frames_[i]),
                      expected.frames_[i]);
    }
  }
}

}  // namespace graft
