#pragma once

#include "kernels/cuda/product_tiles.cuh"

namespace graft::cuda {

// For a depth of one step and a whole result. A block has all its reads under way at once.
struct ShallowProductsKernel {
  static constexpr int kThreads = kGroupThreads;
  static constexpr int kPanels = 2;
  static constexpr int kColumns = kPanels * kGroupRows;
  static constexpr int kPacks = kGroupRows / 16;  // Of a lane, in each panel.

  struct Shared {
    FactorTile a;
    std::array<FactorTile, kPanels> b;
  };

  GRAFT_DEVICE void operator()() const {
    Shared& shared = *reinterpret_cast<Shared*>(SharedMemory());
    const auto entry = table.Find();
    const ops::Product& product = entry.task;
    const int across = DivideUp(product.c.columns, +kColumns);
    const int m = (BlockIndex() - entry.first_block) / across * kGroupRows;
    const int n = (BlockIndex() - entry.first_block) % across * kColumns;
    const WholeMatrix c{From(product.c, m, n)};
    const auto inside = [&](int index) { return PackRow(index) < c.rows && PackColumn(index) < c.columns; };
    std::array<Words, size_t{kPanels} * kPacks> old{};
    GRAFT_UNROLL
    for (int index = 0; index < kPanels * kPacks; ++index) {
      if (product.accumulate && inside(index))
        old[index] = LoadWords(c.At(PackRow(index), PackColumn(index)));
    }
    WithLayout(product, [&](auto layout) {
      shared.a.Fetch(layout.Left(product, m, 0));
      GRAFT_UNROLL
      for (int panel = 0; panel < kPanels; ++panel)
        shared.b[panel].Fetch(layout.Right(product, 0, n + panel * kGroupRows));
      CommitCopies();
      AwaitCopies<0>();
      SyncThreads();

      GRAFT_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        WarpSums<kGroupRows> sums{};
        GRAFT_UNROLL_BY(1)
        for (int k = 0; k < product.depth(); k += 16) layout.Multiply(shared.a, shared.b[panel], k, sums);
        GRAFT_UNROLL
        for (int index = panel * kPacks; index < (panel + 1) * kPacks; ++index) {
          const Pack sum = TradeForPack(sums, index % kPacks);
          const Pack before = Widen(old[index]);
          if (inside(index))
            StorePack(MakePack([&](int i) { return before[i] + product.scale * sum[i]; }), c, PackRow(index),
                      PackColumn(index));
        }
      }
    });
  }

  BlockTable<ops::Product>::Staged table;
};

inline void LaunchShallowProducts(CudaDevice& device, std::span<const ops::Product> products) {
  using Kernel = ShallowProductsKernel;
  BlockTable<ops::Product> table;
  for (const ops::Product& product : products) table.Add(product, TilesOf(product, Kernel::kColumns));
  table.LaunchAll<Kernel>(device, sizeof(Kernel::Shared));
}

}  // namespace graft::cuda
