#pragma once

#include <map>
#include <memory>

#include "kernels/matrix.h"

namespace graft {

// A matrix, and a share in the arena memory under it.
struct Tensor : Matrix {
  std::shared_ptr<void> memory;
};

// Places one pass's tensors in one buffer. The same requests always get the same places, so a rehearsal tells
// exactly how large the buffer must be. It must outlive its tensors.
class Arena {
 public:
  // It does not check that there is memory at `start`.
  explicit Arena(std::byte* start) : start_(start) {}

  // The content is undefined. The place is free again once the last copy of the tensor is gone.
  Tensor Allocate(Type type, int rows, int columns);

  size_t peak_bytes() const { return peak_bytes_; }

 private:
  void Release(size_t offset, size_t bytes);

  std::byte* start_;
  std::map<size_t, size_t> gaps_ = {{0, size_t{1} << 60}};  // Offset to bytes.
  size_t peak_bytes_ = 0;
};

}  // namespace graft
