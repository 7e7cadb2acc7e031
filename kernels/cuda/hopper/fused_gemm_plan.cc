#include "kernels/cuda/hopper/fused_gemm_plan.h"

#include <algorithm>

namespace graft::cuda {

std::optional<FusedGemmPlan> PlanFusedGemm(const ops::FrozenProduct& op) {
  FusedGemmPlan plan;
  for (int index = 0; index < std::ssize(op.additions); ++index) {
    const ops::Product& addition = op.additions[index];
    const int64_t offset = (addition.c.data - op.y.data) / SizeOf(op.y.type);
    const Range rows{static_cast<int>(offset / op.y.stride), addition.c.rows};
    const Range columns{static_cast<int>(offset % op.y.stride), addition.c.columns};
    if (columns.begin % 64 != 0 || addition.transpose_b == op.backward) return std::nullopt;
    for (int k = 0; k < addition.depth(); k += kGemmStepDepth)
      plan.addition_steps.push_back(
          {index, {k, std::min(kGemmStepDepth, addition.depth() - k)}, rows, columns});
  }
  const auto get_first_row = [](const AdditionStep& step) { return step.rows.begin; };
  std::ranges::stable_sort(plan.addition_steps, {}, get_first_row);

  int block_count = 0;
  for (const Range chunk : op.chunks) {
    const auto steps = std::ranges::equal_range(plan.addition_steps, chunk.begin, {}, get_first_row);
    const auto first_step = static_cast<int>(steps.begin() - plan.addition_steps.begin());
    for (int row = chunk.begin; row < chunk.end(); row += kGemmBlockRows, ++block_count) {
      if (block_count % kGemmBlocksPerTile == 0)
        plan.row_tiles.push_back({.addition_steps = {first_step, 0}});
      GemmRowTile& tile = plan.row_tiles.back();
      tile.row_blocks[block_count % kGemmBlocksPerTile] = {row, std::min(kGemmBlockRows, chunk.end() - row)};
      tile.addition_steps.count = first_step + static_cast<int>(steps.size()) - tile.addition_steps.begin;
    }
  }
  return plan;
}

}  // namespace graft::cuda
