#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/ops.h"

// Turns the chunks and additions of an ops::FrozenProduct into the tables that FusedGemmKernel walks.
namespace graft::cuda {

inline constexpr int kGemmBlockRows = 64;     // Of one consumer warpgroup.
inline constexpr int kGemmBlocksPerTile = 4;  // Two consumer warpgroups in each of a cluster's two blocks.
inline constexpr int kGemmClusterSize = 2;
inline constexpr int kGemmStepDepth = 64;

// Up to kGemmStepDepth of the depth of one addition.
struct alignas(16) AdditionStep {
  int addition_index;
  Range depth;
  Range rows, columns;  // Of y: the whole addition's.
};

// The rows of one tile. No row block spans two chunks, so that a job's additions, which may hold NaNs, are
// never multiplied into another job's rows. Unused row blocks are empty.
struct GemmRowTile {
  std::array<Range, kGemmBlocksPerTile> row_blocks;
  Range addition_steps;  // Those that have rows in any of the blocks.
};

struct FusedGemmPlan {
  std::vector<GemmRowTile> row_tiles;
  std::vector<AdditionStep> addition_steps;
};

// Returns std::nullopt if an addition does not start at a multiple of 64 columns, or if its `b` does not have
// the layout of the weights.
std::optional<FusedGemmPlan> PlanFusedGemm(const ops::FrozenProduct& op);

}  // namespace graft::cuda
