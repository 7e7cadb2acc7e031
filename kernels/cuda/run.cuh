#pragma once

// Every op. One file of a program includes this, and defines the primitives.

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/affine.cuh"
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/attention_backward.cuh"
#include "kernels/cuda/choose.cuh"
#include "kernels/cuda/elementwise.cuh"
#include "kernels/cuda/frozen_product.cuh"
#include "kernels/cuda/gate.cuh"
#include "kernels/cuda/heads.cuh"
#include "kernels/cuda/loss.cuh"
#include "kernels/cuda/norm.cuh"
#include "kernels/cuda/optimizer.cuh"
#include "kernels/cuda/products.cuh"

namespace graft::cuda {

inline void RunOp(CudaDevice& device, const ops::Op& op) {
  std::visit([&](const auto& chosen) { Execute(device, chosen); }, op);
}

}  // namespace graft::cuda
