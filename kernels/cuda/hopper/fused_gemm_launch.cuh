#pragma once

#include "kernels/cuda/gemm_operands.cuh"
#include "kernels/cuda/hopper/fused_gemm.cuh"

// Decides whether FusedGemmKernel runs an ops::FrozenProduct, and with which tiles.
namespace graft::cuda {

inline int CountGemmTiles(const FusedGemmPlan& plan, const Matrix& y, int tile_columns) {
  return static_cast<int>(plan.row_tiles.size()) * DivideUp(y.columns, tile_columns);
}

inline int CountGemmClusters(const CudaDevice& device) {
  return device.runtime().multiprocessor_count() / kGemmClusterSize;
}

template <typename Kernel>
void LaunchFusedGemm(CudaDevice& device, const ops::FrozenProduct& op, const GemmOperands& operands,
                     const FusedGemmPlan& plan) {
  const Runtime& runtime = device.runtime();
  std::vector<TensorMap> addition_maps;
  addition_maps.reserve(2 * op.additions.size());
  for (const ops::Product& addition : op.additions) {
    addition_maps.push_back(runtime.CreateTensorMap(addition.a));
    addition_maps.push_back(runtime.CreateTensorMap(addition.b));
  }
  const int cluster_count =
      std::min(CountGemmClusters(device), CountGemmTiles(plan, op.y, Kernel::kPanels * 64));
  Launch(device, cluster_count * Kernel::kClusterSize, sizeof(typename Kernel::Shared),
         Kernel{.x = runtime.CreateTensorMap(operands.x),
                .weight = runtime.CreateTensorMap(operands.weight),
                .y = runtime.CreateRaggedTensorMap(op.y, op.y.columns, Kernel::kWarpRows),
                .bias = op.bias,
                .row_scales = operands.row_scales,
                .column_scales = operands.column_scales,
                .column_count = op.y.columns,
                .depth = operands.x.columns,
                .row_tiles = device.Stage<GemmRowTile>(plan.row_tiles),
                .row_tile_count = static_cast<int>(plan.row_tiles.size()),
                .addition_steps = device.Stage<AdditionStep>(plan.addition_steps),
                .addition_maps = device.Stage<TensorMap>(addition_maps),
                .addition_map_count = static_cast<int>(addition_maps.size()),
                .cluster_count = cluster_count});
}

// Tiles of 128 columns take about a fifth longer for the same work, and can leave fewer multiprocessors idle
// in the last wave.
template <Major kMajor, bool kFloat8>
void DispatchFusedGemm(CudaDevice& device, const ops::FrozenProduct& op, const GemmOperands& operands,
                       const FusedGemmPlan& plan) {
  const auto estimate_time = [&](int tile_columns) {
    return tile_columns * DivideUp(CountGemmTiles(plan, op.y, tile_columns), CountGemmClusters(device));
  };
  if (estimate_time(128) * 6 / 5 < estimate_time(256)) {
    LaunchFusedGemm<FusedGemmKernel<128, kMajor, kFloat8>>(device, op, operands, plan);
  } else {
    LaunchFusedGemm<FusedGemmKernel<256, kMajor, kFloat8>>(device, op, operands, plan);
  }
}

// cuBLASLt is as fast for a plain product. It also has tiles for few rows, and does not pad each chunk's
// rows.
inline bool PrefersBlas(const CudaDevice& device, const ops::FrozenProduct& op, const FusedGemmPlan& plan) {
  constexpr int kLaunchBoundDepth = 512;  // Below it, the launch that fusing saves outweighs idle tiles.
  const bool has_few_tiles = CountGemmTiles(plan, op.y, 128) < CountGemmClusters(device) / 2;
  const bool is_padded =
      std::ssize(plan.row_tiles) > 1 + op.x.rows * 5 / 4 / (kGemmBlocksPerTile * kGemmBlockRows);
  return op.additions.empty() || (op.x.columns >= kLaunchBoundDepth && (has_few_tiles || is_padded));
}

// Returns false, having done nothing, if cuBLASLt should run `op` instead.
inline bool TryFusedGemm(CudaDevice& device, const ops::FrozenProduct& op) {
  const auto is_aligned = [](const ops::Product& product) {
    return IsWhole(product.a) && IsWhole(product.b);
  };
  if (!device.runtime().is_hopper() || op.x.rows == 0 || !IsWhole(op.x) || !IsWhole(op.y) ||
      !(op.weight.quantized() || IsWhole(op.weight.Dense())) ||
      !std::ranges::all_of(op.additions, is_aligned))
    return false;
  const std::optional<FusedGemmPlan> plan = PlanFusedGemm(op);
  if (!plan) return false;
  if (op.weight.format == Format::kFloat8 && SupportsFloat8Operands(op.weight)) {
    const auto dispatch =
        op.backward ? DispatchFusedGemm<Major::kN, true> : DispatchFusedGemm<Major::kK, true>;
    dispatch(device, op, PrepareFloat8Operands(device, op), *plan);
    return true;
  }
  if (PrefersBlas(device, op, *plan)) return false;
  const auto dispatch =
      op.backward ? DispatchFusedGemm<Major::kN, false> : DispatchFusedGemm<Major::kK, false>;
  dispatch(device, op, PrepareBFloat16Operands(device, op), *plan);
  return true;
}

}  // namespace graft::cuda
