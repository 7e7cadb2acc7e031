#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "kernels/cuda/runtime.h"

namespace graft::cuda {

// cuBLASLt on the current GPU.
class Blas {
 public:
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // What NVIDIA recommends for Hopper.

  static std::string Version();

  // `workspace` is device memory, aligned to 256 bytes, that only `stream` uses.
  Blas(cudaStream_t stream, void* workspace);
  ~Blas();

  void Multiply(const BlasProduct& product);

 private:
  class Plans;
  std::unique_ptr<Plans> plans_;
};

}  // namespace graft::cuda
