#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/cuda/nvidia/blas.h"
#include "kernels/device.h"

namespace graft::cuda {

// Throws DeviceFailure. `what` finishes "could not ...".
void Check(cudaError_t status, const char* what);

// Makes GPU `index` the calling thread's current one.
class NvidiaRuntime final : public Runtime {
 public:
  explicit NvidiaRuntime(int index);

  cudaStream_t stream() const { return stream_.get(); }

  std::string name() const override { return name_; }
  int multiprocessor_count() const override { return multiprocessor_count_; }
  bool is_hopper() const override { return hopper_; }
  TensorMap CreateTensorMap(const Matrix& matrix) const override;
  TensorMap CreateRaggedTensorMap(const Matrix& matrix, int head_size, int tile_rows) const override;
  std::byte* Allocate(size_t bytes, Memory kind) override;
  void Free(std::byte* memory, Memory kind) noexcept override;
  void Zero(void* memory, size_t bytes) override;
  void Copy(const void* from, size_t bytes, void* to) override;
  void Multiply(const BlasProduct& product) override { blas_->Multiply(product); }
  void Synchronize() override;

 private:
  std::string name_;
  int multiprocessor_count_;
  bool hopper_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<void> workspace_;
  std::unique_ptr<Blas> blas_;
};

}  // namespace graft::cuda
