#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/matrix.h"

namespace graft::cuda {

// A product in BLAS's column-major terms: C = alpha·op(A)·op(B) + beta·C, where C is m by n. A and B are
// bf16, and the sums are float32. But where beta is exactly 1, cuBLASLt on Hopper rounds the product to C's
// type before it adds C.
struct BlasProduct {
  bool transpose_a = false;
  bool transpose_b = false;
  int m = 0, n = 0, k = 0;
  const void* a = nullptr;
  int64_t lda = 0;
  const void* b = nullptr;
  int64_t ldb = 0;
  float alpha = 1, beta = 0;
  void* c = nullptr;
  int64_t ldc = 0;
  Type c_type = Type::kBFloat16;
};

// An opaque descriptor through which Hopper's tensor memory accelerator (TMA) copies tiles of one matrix.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> bits;
};

enum class Memory { kDevice, kPinnedHost };

// One GPU and one stream: every call that graft makes into CUDA's runtime and cuBLASLt, and no logic.
// nvidia/ implements it, and so does the tests' emulator. A failure throws DeviceFailure.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual std::string name() const = 0;
  virtual int multiprocessor_count() const = 0;
  // Whether it has hopper/primitives.cuh, and 227 kB of shared memory for a block.
  virtual bool is_hopper() const = 0;
  // Both describe a bf16 `matrix` whose address and stride are multiples of 16 bytes, and require
  // is_hopper(). This one has tiles of 64 × 64, which are clipped to the matrix.
  virtual TensorMap CreateTensorMap(const Matrix& matrix) const = 0;
  // This one has tiles of `tile_rows` × 64 in each head of `matrix`, [rows, head_count * head_size], which
  // are clipped to the head and to any range of rows. `head_size` is a multiple of 8.
  virtual TensorMap CreateRaggedTensorMap(const Matrix& matrix, int head_size, int tile_rows) const = 0;

  // Null if there is not enough. Kernels can reach either kind.
  virtual std::byte* Allocate(size_t bytes, Memory kind) = 0;
  // Waits for the stream first.
  virtual void Free(std::byte* memory, Memory kind) noexcept = 0;

  // These join the stream and return. What they read must stay as it is until Synchronize.
  virtual void Zero(void* memory, size_t bytes) = 0;
  virtual void Copy(const void* from, size_t bytes, void* to) = 0;
  virtual void Multiply(const BlasProduct& product) = 0;

  virtual void Synchronize() = 0;
};

}  // namespace graft::cuda
