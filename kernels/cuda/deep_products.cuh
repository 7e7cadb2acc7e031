#pragma once

#include "kernels/cuda/product_tiles.cuh"

namespace graft::cuda {

// A product with few tiles is cut along its depth, to keep the GPU busy. Each slice's sums then go to
// `partials`, one slice under another.
struct SlicedProduct {
  ops::Product product;
  int slice_depth, slices;
  Matrix partials;
};

struct DeepProductsKernel {
  static constexpr int kThreads = kGroupThreads;
  static constexpr int kStages = 4;  // It waits on memory, so three steps are fetched ahead.

  struct Shared {
    std::array<FactorTile, kStages> a, b;
  };

  GRAFT_DEVICE void operator()() const {
    Shared& shared = *reinterpret_cast<Shared*>(SharedMemory());
    const auto entry = table.Find();
    const ops::Product& product = entry.task.product;
    const int across = DivideUp(product.c.columns, +kGroupRows);
    const int down = DivideUp(product.c.rows, +kGroupRows);
    const int tile = BlockIndex() - entry.first_block;
    const int n = tile % across * kGroupRows;
    const int m = tile / across % down * kGroupRows;
    const int slice = tile / across / down;
    const int first = slice * entry.task.slice_depth;
    const int depth = std::min(product.depth() - first, entry.task.slice_depth);

    WarpSums<kGroupRows> sums{};
    WithLayout(product, [&](auto layout) {
      const auto fetch = [&](unsigned step) {
        if (const int k = static_cast<int>(step) * kProductStep; k < depth) {
          shared.a[step % kStages].Fetch(layout.Left(product, m, first + k));
          shared.b[step % kStages].Fetch(layout.Right(product, first + k, n));
        }
        CommitCopies();
      };
      GRAFT_UNROLL_BY(1)
      for (int step = 0; step < kStages - 1; ++step) fetch(step);
      for (int step = 0; step * kProductStep < depth; ++step) {
        AwaitCopies<kStages - 2>();
        SyncThreads();  // This step has landed, and everyone has left the stage that is fetched into next.
        fetch(step + kStages - 1);
        if (m + WarpRow() >= product.c.rows) continue;
        const FactorTile& a = shared.a[step % kStages];
        const FactorTile& b = shared.b[step % kStages];
        if (product.c.columns - n <= 16) {
          GRAFT_UNROLL
          for (int k = 0; k < kProductStep; k += 16) layout.template Multiply<16>(a, b, k, sums);
        } else {
          GRAFT_UNROLL
          for (int k = 0; k < kProductStep; k += 16) layout.Multiply(a, b, k, sums);
        }
      }
    });
    const bool sliced = entry.task.slices > 1;
    const Matrix to = sliced ? entry.task.partials.Rows({slice * product.c.rows, product.c.rows}) : product.c;
    StoreSums(sums, product.scale, From(to, m, n), product.accumulate && !sliced);
  }

  BlockTable<SlicedProduct>::Staged table;
};

// Adds up the slices, in order.
struct JoinSlicesKernel {
  static constexpr int kThreads = 128;

  GRAFT_DEVICE void operator()() const {
    const auto entry = table.Find();
    const Matrix& c = entry.task.product.c;
    const int index = (BlockIndex() - entry.first_block) * kThreads + ThreadIndex();
    const int row = index / DivideUp(c.columns, +kPack);
    const int column = index % DivideUp(c.columns, +kPack) * kPack;
    if (row >= c.rows) return;
    Pack total = entry.task.product.accumulate ? LoadPack(c, row, column) : Pack{};
    GRAFT_UNROLL_BY(4)
    for (int slice = 0; slice < entry.task.slices; ++slice) {
      const Pack part = LoadFloats(entry.task.partials.Row<float>(slice * c.rows + row) + column);
      total = MakePack([&](int i) { return total[i] + part[i]; });
    }
    StorePack(total, c, row, column);
  }

  BlockTable<SlicedProduct>::Staged table;
};

inline void LaunchDeepProducts(CudaDevice& device, std::span<const ops::Product> products) {
  constexpr int kBlocksWanted = 256;  // Two for each multiprocessor of a large GPU.
  constexpr int kLeastSteps = 8;
  int64_t steps = 0;
  for (const ops::Product& product : products)
    steps += int64_t{TilesOf(product)} * DivideUp(product.depth(), kProductStep);
  const auto step_limit =
      static_cast<int>(std::max<int64_t>(kLeastSteps, DivideUp<int64_t>(steps, kBlocksWanted)));

  std::vector<SlicedProduct> tasks;
  int64_t floats = 0;
  for (const ops::Product& product : products) {
    const int slices = std::max(1, DivideUp(product.depth(), step_limit * kProductStep));
    const Matrix partials = Matrix::Dense(nullptr, Type::kFloat32, slices > 1 ? slices * product.c.rows : 0,
                                          RoundUp(product.c.columns, kPack));
    tasks.push_back({product, RoundUp(DivideUp(product.depth(), slices), kProductStep), slices, partials});
    floats += partials.rows * partials.stride;
  }
  std::ranges::stable_sort(tasks, std::greater(), &SlicedProduct::slice_depth);

  BlockTable<SlicedProduct> sliced;
  BlockTable<SlicedProduct> joined;
  auto* memory = device.Scratch<float>(floats);
  for (SlicedProduct& task : tasks) {
    task.partials.data = reinterpret_cast<std::byte*>(
        std::exchange(memory, memory + task.partials.rows * task.partials.stride));
    sliced.Add(task, TilesOf(task.product) * task.slices);
    if (task.slices > 1)
      joined.Add(task,
                 DivideUp(task.product.c.rows * task.partials.columns / kPack, JoinSlicesKernel::kThreads));
  }
  sliced.LaunchAll<DeepProductsKernel>(device, sizeof(DeepProductsKernel::Shared));
  joined.LaunchAll<JoinSlicesKernel>(device, 0);
}

}  // namespace graft::cuda
