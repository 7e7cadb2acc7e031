#pragma once

#include "kernels/cuda/deep_products.cuh"
#include "kernels/cuda/shallow_products.cuh"

// Any number of small products take at most three launches. They wait on memory, and come in two kinds: deep
// ones read a large factor, and shallow ones write a large result.
namespace graft::cuda {

// To BLAS a row-major matrix is its own transpose, so c = a·b is asked for as cᵀ = bᵀ·aᵀ.
inline void MultiplyByBlas(CudaDevice& device, const ops::Product& product) {
  // With a beta of 1, a bf16 result would lose what is small beside the product.
  const float beta = product.c.type == Type::kBFloat16 ? std::nextafter(1.0F, 2.0F) : 1;
  const BlasProduct swapped{.transpose_a = product.transpose_b,
                            .transpose_b = product.transpose_a,
                            .m = product.c.columns,
                            .n = product.c.rows,
                            .k = product.depth(),
                            .a = product.b.data,
                            .lda = product.b.stride,
                            .b = product.a.data,
                            .ldb = product.a.stride,
                            .alpha = product.scale,
                            .beta = product.accumulate ? beta : 0,
                            .c = product.c.data,
                            .ldc = product.c.stride,
                            .c_type = product.c.type};
  device.Queue([swapped](Runtime& runtime) { runtime.Multiply(swapped); });
}

inline void Execute(CudaDevice& device, const ops::Products& op) {
  std::vector<ops::Product> shallow;
  std::vector<ops::Product> deep;
  for (const ops::Product& product : op.products) {
    if (std::min({product.c.rows, product.c.columns, product.depth()}) > 2 * kProductStep) {
      MultiplyByBlas(device, product);  // Its arithmetic takes longer than its memory.
    } else if (product.depth() <= std::min(kProductStep, product.c.columns) && IsWhole(product.c)) {
      shallow.push_back(product);
    } else {
      deep.push_back(product);
    }
  }
  LaunchDeepProducts(device, deep);
  LaunchShallowProducts(device, shallow);
}

}  // namespace graft::cuda
