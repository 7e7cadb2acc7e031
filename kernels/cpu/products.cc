// Many small products, cut into tiles for single-threaded kernels.

#include "kernels/cpu/products.h"

#include <vector>

#include "kernels/cpu/execute.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/processor.h"
#include "kernels/cpu/threads.h"

namespace graft::cpu {
namespace {

void MultiplyPacked(const ops::Product& product) {
  thread_local std::array<Scratch, 2> scratch;
  const int depth = product.depth();
  const auto packed = [&](const Matrix& factor, bool transposed, Scratch& memory) {
    const int64_t stride = RoundUp(transposed ? factor.rows : factor.columns, kPanelPadding);
    const Panel panel{memory.Get<uint32_t>(DivideUp(depth, DepthPerWord(factor.type)) * stride), stride};
    Pack(factor, transposed, panel);
    return panel;
  };
  const Factor a = product.transpose_a ? Factor::Transposed(packed(product.a, false, scratch[0]))
                                       : Factor::Plain(product.a);
  for (int first = 0; first < product.c.columns; first += kPanelColumns) {
    const Range columns{first, std::min(kPanelColumns, product.c.columns - first)};
    const Matrix b = product.transpose_b ? product.b.Rows(columns) : product.b.Columns(columns);
    const Matrix c = product.c.Columns(columns);
    const Term term{a, packed(b, product.transpose_b, scratch[1]), depth};
    Compute({b.type, {&term, 1}, product.accumulate ? c : Matrix(), product.scale, c});
  }
}

}  // namespace

void MultiplyOnOneThread(const ops::Product& product) {
  MultipliesInPanels(product.a.type) ? MultiplyPacked(product) : Multiply(product);
}

void Execute(const ops::Products& op) {
  std::vector<ops::Product> tiles;
  std::vector<Range> pieces;
  for (const ops::Product& whole : op.products) {
    // A gradient sums over all of a chunk's rows, so it is cut along its own longer side.
    const bool by_columns = whole.transpose_a && whole.c.columns > whole.c.rows;
    pieces.clear();
    Split({0, by_columns ? whole.c.columns : whole.c.rows}, whole.transpose_a ? 2 * kTileRows : kTileRows,
          pieces);
    for (const Range& piece : pieces) {
      ops::Product& tile = tiles.emplace_back(whole);
      if (by_columns) {
        tile.b = whole.b.Columns(piece);
        tile.c = whole.c.Columns(piece);
      } else {
        tile.a = whole.transpose_a ? whole.a.Columns(piece) : whole.a.Rows(piece);
        tile.c = whole.c.Rows(piece);
      }
    }
  }
  ParallelTasks(std::ssize(tiles), [&](int64_t index) { MultiplyOnOneThread(tiles[index]); });
}

}  // namespace graft::cpu
