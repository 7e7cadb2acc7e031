#pragma once

#include "engine/arena.h"
#include "engine/batch.h"
#include "kernels/device.h"

namespace graft {

// What every step of a pass works with.
struct Pass {
  Device& device;
  Arena& arena;
  const Batch& batch;

  Tensor New(int rows, int columns) const { return arena.Allocate(device.compute_type(), rows, columns); }
  Tensor NewLike(const Matrix& shape) const { return New(shape.rows, shape.columns); }
  Tensor NewFloats(int rows, int columns) const { return arena.Allocate(Type::kFloat32, rows, columns); }
};

}  // namespace graft
