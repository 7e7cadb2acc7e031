#pragma once

#include "kernels/cuda/hopper/fused_gemm_plan.h"
#include "kernels/cuda/hopper/pipeline.cuh"

// y = x·W + bias + every job's low-rank term, in one persistent kernel. A term extends the depth of the tiles
// in its job's rows, so it joins the float32 accumulators, and y is written once and never read.
namespace graft::cuda {

// A cluster of two blocks computes a tile of four row blocks by kColumns. Each block loads its own two row
// blocks of x, and half of the weights' tile for both. kMajor is the layout of the additions'
// right-hand operands, and of weights in bf16. With kFloat8, `x` and `weight` are as PrepareFloat8Operands
// makes them.
template <int kColumns, Major kMajor, bool kFloat8>
struct FusedGemmKernel {
  static constexpr int kStages = kColumns == 256 ? 4 : 6;  // As many as shared memory holds.
  static constexpr int kStoreBuffers = 2;                  // For each warp.
  static constexpr int kBandRowTiles = 8;
  static constexpr Major kWeightMajor = kFloat8 ? Major::kK : kMajor;
  static constexpr int kClusterSize = kGemmClusterSize;
  static constexpr int kConsumerCount = kGemmBlocksPerTile / kClusterSize;
  static constexpr int kThreads = (kConsumerCount + 1) * kGroupThreads;
  static constexpr int kPanels = kColumns / 64;
  static constexpr int kWarpRows = 16;

  using Ring = RingCursor<kStages, kClusterSize>;
  using Accumulators = WarpSums<kColumns>;
  using StoreBuffers = std::array<SharedTile<kWarpRows, 64>, kStoreBuffers>;

  struct Stage {
    std::array<SharedTile<kGemmBlockRows, kGemmStepDepth>, kConsumerCount> left;
    std::array<SharedTile<64, 64>, kPanels> right;  // One panel for each 64 columns of y.
  };

  struct Shared {
    std::array<Stage, kStages> stages;
    std::array<StoreBuffers, kConsumerCount * kGroupThreads / kWarp> store_buffers;
    RingBarriers<kStages> barriers;
    // With the last step of x·W: the number of addition steps that follow.
    std::array<int, kStages> addition_step_counts;
    // With an addition step: its depth for each consumer, or 0 if that consumer's rows are another job's.
    std::array<std::array<int, kConsumerCount>, kStages> addition_depths;
  };

  GRAFT_DEVICE void operator()() const {
    Shared& shared = *reinterpret_cast<Shared*>(SharedMemory());
    if (ThreadIndex() == 0) shared.barriers.Init(kGemmBlocksPerTile);
    for (int index = ThreadIndex(); index < addition_map_count; index += kThreads)
      AcquireTensorMap(addition_maps[index]);
    Ring ring(shared.barriers);
    SpecializeWarps<kConsumerCount>(
        [&] {
          if (Lane() != 0) return;
          ForEachTile([&](const GemmRowTile& tile, int column) { LoadOperands(shared, ring, tile, column); });
          // The other block must not arrive at these barriers after this one has exited.
          for (int stage = 0; stage < kStages; ++stage) ring.AcquireEmpty();
        },
        [&](int consumer) {
          ForEachTile([&](const GemmRowTile& tile, int column) {
            const Range rows = GetRowBlock(tile, consumer);
            Accumulators sums;
            const int addition_step_count = MultiplyWeights(shared, ring, consumer, sums);
            if constexpr (kFloat8) ApplyScales(rows, column, sums);
            AddTerms(shared, ring, consumer, addition_step_count, sums);
            StoreResult(shared.store_buffers[ThreadIndex() / kWarp], rows, column, sums);
          });
          WaitForTileStores<0>();
        });
  }

  // Calls visit(rows, first column) for each of this cluster's tiles. The tiles that run at the same time
  // form a rough square, whose operands the L2 cache serves.
  template <typename Visit>
  GRAFT_DEVICE void ForEachTile(Visit visit) const {
    const int tiles_per_band = kBandRowTiles * DivideUp(column_count, kColumns);
    const int tile_count = row_tile_count * DivideUp(column_count, kColumns);
    for (int index = BlockIndex() / kClusterSize; index < tile_count; index += cluster_count) {
      const int first_row_tile = index / tiles_per_band * kBandRowTiles;
      const int band_height = std::min(+kBandRowTiles, row_tile_count - first_row_tile);
      const int offset = index % tiles_per_band;
      visit(row_tiles[first_row_tile + offset % band_height], offset / band_height * kColumns);
    }
  }

  static GRAFT_DEVICE Range GetRowBlock(const GemmRowTile& tile, int consumer) {
    return tile.row_blocks[BlockIndex() % kClusterSize * kConsumerCount + consumer];
  }

  // The operands of one product, and where this tile starts in them. The starts may be negative.
  struct Operands {
    const TensorMap &left, &right;
    std::array<int, kConsumerCount> first_rows;
    int first_column;
  };

  // A row block may load rows of the next chunk, whose results are not stored.
  template <Major kRightMajor>
  static GRAFT_DEVICE void LoadStep(Stage& stage, const Operands& operands, int k, Barrier& barrier) {
    GRAFT_UNROLL
    for (int consumer = 0; consumer < kConsumerCount; ++consumer)
      LoadTile(operands.left, operands.first_rows[consumer], k, &stage.left[consumer], barrier);
    GRAFT_UNROLL
    for (int index = 0; index < kPanels / kClusterSize; ++index) {
      const int panel = index * kClusterSize + BlockIndex() % kClusterSize;
      const int n = operands.first_column + panel * 64;
      constexpr bool kIsKMajor = kRightMajor == Major::kK;
      LoadTile<kClusterSize>(operands.right, kIsKMajor ? n : k, kIsKMajor ? k : n, &stage.right[panel],
                             barrier);
    }
  }

  GRAFT_DEVICE void LoadOperands(Shared& shared, Ring& ring, const GemmRowTile& tile, int column) const {
    const Operands frozen{x, weight, {GetRowBlock(tile, 0).begin, GetRowBlock(tile, 1).begin}, column};
    const Range steps = tile.addition_steps;
    const auto overlaps_tile = [&](Range columns) {
      return columns.begin < column + kColumns && column < columns.end();
    };
    int addition_step_count = 0;
    GRAFT_UNROLL_BY(1)
    for (int index = steps.begin; index < steps.end(); ++index)
      addition_step_count += overlaps_tile(addition_steps[index].columns) ? 1 : 0;

    GRAFT_UNROLL_BY(1)
    for (int k = 0; k < depth; k += kGemmStepDepth) {
      const int stage = ring.AcquireEmpty();
      shared.addition_step_counts[stage] = addition_step_count;
      LoadStep<kWeightMajor>(shared.stages[stage], frozen, k, ring.Publish(stage, sizeof(Stage)));
    }
    GRAFT_UNROLL_BY(1)
    for (int index = steps.begin; index < steps.end(); ++index) {
      const AdditionStep step = addition_steps[index];
      if (!overlaps_tile(step.columns)) continue;
      const int stage = ring.AcquireEmpty();
      Operands term{addition_maps[2 * step.addition_index],
                    addition_maps[2 * step.addition_index + 1],
                    {},
                    column - step.columns.begin};
      GRAFT_UNROLL
      for (int consumer = 0; consumer < kConsumerCount; ++consumer) {
        term.first_rows[consumer] = frozen.first_rows[consumer] - step.rows.begin;
        const bool applies = 0 <= term.first_rows[consumer] && term.first_rows[consumer] < step.rows.count;
        shared.addition_depths[stage][consumer] = applies ? step.depth.count : 0;
      }
      LoadStep<kMajor>(shared.stages[stage], term, step.depth.begin, ring.Publish(stage, sizeof(Stage)));
    }
  }

  template <Major kRightMajor, bool kOperandsAreFloat8>
  static GRAFT_DEVICE void IssueWgmma(const Stage& stage, int consumer, int k, bool accumulate,
                                      Accumulators& sums) {
    const MatrixDescriptor left = DescribeOperand(stage.left[consumer], 0, k);
    const MatrixDescriptor right = kRightMajor == Major::kK ? DescribeOperand(stage.right[0], 0, k)
                                                            : DescribeOperand(stage.right[0], k, 0);
    if constexpr (kOperandsAreFloat8) {
      WgmmaFloat8<kColumns>(left, right, accumulate, sums.data());
    } else {
      Wgmma<kColumns, kRightMajor>(left, right, accumulate, sums.data());
    }
  }

  // sums = x·W. Returns the number of addition steps that follow.
  GRAFT_DEVICE int MultiplyWeights(const Shared& shared, Ring& ring, int consumer, Accumulators& sums) const {
    const auto start_step = [&](bool accumulate) {
      const int stage = ring.AcquireFull();
      BeginWgmmaBatch();
      GRAFT_UNROLL
      for (int k = 0; k < kGemmStepDepth; k += 16)
        IssueWgmma<kWeightMajor, kFloat8>(shared.stages[stage], consumer, k, accumulate || k > 0, sums);
      CommitWgmmaBatch();
      return stage;
    };
    int previous_stage = start_step(/*accumulate=*/false);
    GRAFT_UNROLL_BY(1)
    for (int k = kGemmStepDepth; k < depth; k += kGemmStepDepth) {
      const int stage = start_step(/*accumulate=*/true);
      WaitForWgmmaBatches<1>();
      ring.Release(previous_stage);
      previous_stage = stage;
    }
    const int addition_step_count = shared.addition_step_counts[previous_stage];
    WaitForWgmmaBatches<0>();
    ring.Release(previous_stage);
    FenceRegisters(sums);
    return addition_step_count;
  }

  GRAFT_DEVICE void ApplyScales(Range rows, int column, Accumulators& sums) const {
    const auto get_row_scale = [&](int i) {
      return SumRow(i) % kGemmBlockRows < rows.count ? row_scales[rows.begin + SumRow(i) % kGemmBlockRows]
                                                     : 0;
    };
    const std::array<float, 2> scales = {get_row_scale(0), get_row_scale(2)};
    ForEachSum(sums, [&](float& sum, int strip, int i) {
      sum *= scales[i / 2];
      if constexpr (kMajor == Major::kK)
        sum *= column_scales[std::min(column + SumColumn(strip, i), column_count - 1)];
    });
    FenceRegisters(sums);
  }

  static GRAFT_DEVICE void AddTerms(const Shared& shared, Ring& ring, int consumer, int addition_step_count,
                                    Accumulators& sums) {
    GRAFT_UNROLL_BY(1)
    for (int step = 0; step < addition_step_count; ++step) {
      const int stage = ring.AcquireFull();
      const int step_depth = shared.addition_depths[stage][consumer];
      GRAFT_UNROLL_BY(1)
      for (int k = 0; k < step_depth; k += 16) {
        BeginWgmmaBatch();
        IssueWgmma<kMajor, false>(shared.stages[stage], consumer, k, true, sums);
        CommitWgmmaBatch();
        WaitForWgmmaBatches<0>();
      }
      ring.Release(stage);
    }
    FenceRegisters(sums);
  }

  // Each warp stores its 16 rows by itself, 64 columns at a time.
  GRAFT_DEVICE void StoreResult(StoreBuffers& buffers, Range block_rows, int column,
                                Accumulators& sums) const {
    static_assert(kPanels % kStoreBuffers == 0);
    if (bias != nullptr) {
      ForEachSum(sums, [&](float& sum, int strip, int i) {
        sum += bias[std::min(column + SumColumn(strip, i), column_count - 1)];
      });
    }
    const int offset = WarpRow() % kGemmBlockRows;
    const Range rows{block_rows.begin + offset, std::min(block_rows.count - offset, +kWarpRows)};
    if (rows.count <= 0) return;
    GRAFT_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) {
      if (column + panel * 64 >= column_count) {
        WaitForTileStores<0>();  // The next tile starts at the first buffer again.
        break;
      }
      auto& buffer = buffers[panel % kStoreBuffers];
      WaitForTileStores<kStoreBuffers - 1>();
      SyncWarp();
      GRAFT_UNROLL
      for (int n = 0; n < 64; n += 16) {
        StoreMatrices(ConvertToOperand(sums, (panel * 64 + n) / 16),
                      const_cast<BFloat16*>(buffer.DownFirst(0, n)));
      }
      FenceAsyncProxy();
      SyncWarp();
      if (Lane() == 0) StoreRaggedTile<kWarpRows>(y, {rows, column + panel * 64}, &buffer);
    }
  }

  TensorMap x, weight, y;
  const float *bias, *row_scales, *column_scales;
  int column_count, depth;
  const GemmRowTile* row_tiles;
  int row_tile_count;
  const AdditionStep* addition_steps;
  const TensorMap* addition_maps;  // Each addition's `a`, then its `b`.
  int addition_map_count;
  int cluster_count;
};

}  // namespace graft::cuda
