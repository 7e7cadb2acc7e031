#pragma once

#include "kernels/cuda/decode.cuh"
#include "kernels/cuda/float8.cuh"

// Converts the operands of an ops::FrozenProduct to what tensor cores multiply. What it converts lies in
// scratch memory.
namespace graft::cuda {

struct GemmOperands {
  Matrix x, weight;
  // For FP8 only. There are no column scales in the backward pass, where x has absorbed them.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;
};

inline GemmOperands PrepareBFloat16Operands(CudaDevice& device, const ops::FrozenProduct& op) {
  const FrozenMatrix& weight = op.weight;
  if (!weight.quantized()) return {op.x, weight.Dense()};
  const bool rounds_x = weight.format == Format::kFloat8;
  const auto make_view = [](void* data, int rows, int columns) {
    return Matrix::Dense(data, Type::kBFloat16, rows, RoundUp(columns, kPack)).Columns({0, columns});
  };
  const int64_t weight_count = int64_t{weight.rows} * RoundUp(weight.columns, kPack);
  const int64_t x_count = rounds_x ? int64_t{op.x.rows} * RoundUp(op.x.columns, kPack) : 0;
  auto* scratch = device.Scratch<BFloat16>(weight_count + x_count);
  const GemmOperands operands{rounds_x ? make_view(scratch + weight_count, op.x.rows, op.x.columns) : op.x,
                              make_view(scratch, weight.rows, weight.columns)};
  Execute(device, ops::Decode{weight, operands.weight});
  if (rounds_x) {
    Launch(device, op.x.rows, RoundRowsKernel::kSharedBytes,
           RoundRowsKernel{{op.x, op.backward ? weight.scales : nullptr}, operands.x});
  }
  return operands;
}

inline bool SupportsFloat8Operands(const FrozenMatrix& weight) {
  return weight.rows % 16 == 0 && weight.columns % 16 == 0 && IsAligned(weight.scales) &&
         reinterpret_cast<uintptr_t>(weight.data) % 16 == 0;
}

// The depth is contiguous in both, and each bf16 element stands for two FP8 codes. Requires Hopper, a whole
// op.x, and SupportsFloat8Operands(op.weight).
inline GemmOperands PrepareFloat8Operands(CudaDevice& device, const ops::FrozenProduct& op) {
  const FrozenMatrix& weight = op.weight;
  const int depth = op.x.columns;
  const auto x_bytes = RoundUp<int64_t>(int64_t{op.x.rows} * depth, 256);
  const int64_t weight_bytes = op.backward ? int64_t{weight.rows} * weight.columns : 0;
  auto* codes = device.Scratch<std::byte>(x_bytes + weight_bytes + op.x.rows * int64_t{sizeof(float)});
  std::byte* transposed = codes + x_bytes;
  auto* row_scales = reinterpret_cast<float*>(transposed + weight_bytes);
  if (op.backward) {
    using Kernel = TransposeBytesKernel;
    Launch(device,
           int64_t{DivideUp(weight.rows, Kernel::kTileRows)} * DivideUp(weight.columns, Kernel::kTileColumns),
           0, Kernel{weight.data, transposed, weight.rows, weight.columns});
  }
  Launch(device, op.x.rows, QuantizeRowsKernel::kSharedBytes,
         QuantizeRowsKernel{{WholeMatrix{op.x}, op.backward ? weight.scales : nullptr},
                            reinterpret_cast<uint64_t*>(codes),
                            row_scales});
  return {.x = Matrix::Dense(codes, Type::kBFloat16, op.x.rows, depth / 2),
          .weight =
              Matrix::Dense(op.backward ? transposed : weight.data, Type::kBFloat16, op.y.columns, depth / 2),
          .row_scales = row_scales,
          .column_scales = op.backward ? nullptr : weight.scales};
}

}  // namespace graft::cuda
