#pragma once

#include "kernels/cuda/affine.cuh"
#include "kernels/cuda/gemm_operands.cuh"
#include "kernels/cuda/hopper/fused_gemm_launch.cuh"
#include "kernels/cuda/products.cuh"

// ops::FrozenProduct through cuBLASLt, for the GPUs and shapes that the fused kernel does not take.
namespace graft::cuda {

// Writes the bias and the additions to y, for cuBLASLt to add to. Returns false if there are none.
inline bool WriteAddends(CudaDevice& device, const ops::FrozenProduct& op) {
  if (op.bias == nullptr && op.additions.empty()) return false;
  int64_t covered = 0;
  for (const ops::Product& product : op.additions) covered += int64_t{product.c.rows} * product.c.columns;
  const bool fills = op.bias != nullptr || covered != int64_t{op.y.rows} * op.y.columns;
  if (op.bias != nullptr) {
    Execute(device, ops::Copy{AsRow(op.bias, op.y.columns).Repeated(op.y.rows), op.y});
  } else if (fills) {
    Execute(device, ops::Affine{.y = op.y});
  }
  std::vector<ops::Product> products(op.additions.begin(), op.additions.end());
  for (ops::Product& product : products) product.accumulate = fills;
  Execute(device, ops::Products{products});
  return true;
}

// cuBLASLt falls back on a slow kernel for a number of outputs that is not a multiple of 8, such as GPT-2's
// vocabulary. So the last few get a product of their own. It comes first: backward, its sum is rounded.
inline std::vector<Range> RunsOfOutputs(int outputs) {
  constexpr int kWorthCutting = 4096;
  constexpr int kTile = 64;
  if (outputs % kPack == 0 || outputs < kWorthCutting) return {{0, outputs}};
  const int bulk = (outputs / kTile - 1) * kTile;
  return {{bulk, outputs - bulk}, {0, bulk}};
}

inline void Execute(CudaDevice& device, const ops::FrozenProduct& op) {
  if (TryFusedGemm(device, op)) return;
  bool adds = WriteAddends(device, op);
  const GemmOperands operands = PrepareBFloat16Operands(device, op);
  for (const Range outputs : RunsOfOutputs(op.weight.rows)) {
    MultiplyByBlas(device, {.a = op.backward ? operands.x.Columns(outputs) : operands.x,
                            .b = operands.weight.Rows(outputs),
                            .c = op.backward ? op.y : op.y.Columns(outputs),
                            .transpose_b = !op.backward,
                            .accumulate = adds});
    adds |= op.backward;
  }
}

}  // namespace graft::cuda
