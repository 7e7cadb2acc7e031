#pragma once

#include <functional>
#include <vector>

#include "kernels/device.h"

namespace graft {

// Makes an op's operands on one device, the same ones on every device. Each lies in a frame of NaNs, which
// spoil a result if they are read and are missed if they are written.
class OpBench {
 public:
  OpBench(Device& device, int frame_columns) : device_(device), frame_columns_(frame_columns) {}

  Type type() const { return device_.compute_type(); }

  // Random in (-spread, spread).
  Matrix Input(int rows, int columns, float spread = 1) {
    return Make(type(), rows, columns, spread, frame_columns_);
  }
  Matrix Floats(int rows, int columns, float spread = 1) {
    return Make(Type::kFloat32, rows, columns, spread, frame_columns_);
  }
  float* Vector(int count, float spread = 1) { return Floats(1, count, spread).Row<float>(0); }
  // All NaN.
  Matrix Output(int rows, int columns) { return Input(rows, columns, kNothing); }
  FrozenMatrix Frozen(Format format, int rows, int columns);

  void Run(const ops::Op& op) { device_.Run(op); }

  // Runs `scenario` on `device` and on the reference, with aligned rows and with odd ones, and expects the
  // same in every operand and every frame.
  static void Compare(Device& device, const std::function<void(OpBench&)>& scenario);

  static constexpr float kNothing = -1;

 private:
  Matrix Make(Type type, int rows, int columns, float spread, int frame_columns);
  std::vector<float> Read(const Matrix& frame);

  Device& device_;
  int frame_columns_;
  uint64_t key_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<Matrix> frames_;
};

}  // namespace graft
