// Products with a base's weights. A task is some rows of one chunk by some outputs, whose weights its thread
// decodes into its own cache. That no task spans two chunks makes a job's bits independent of its neighbours.

#include <omp.h>

#include <algorithm>
#include <vector>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/execute.h"
#include "kernels/cpu/one_row.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/processor.h"
#include "kernels/cpu/products.h"
#include "kernels/cpu/threads.h"

namespace graft::cpu {
namespace {

// Calls multiply(rows, outputs, decode(outputs)) for each tile of the chunks.
void ForEachTile(const ops::FrozenProduct& op, int tile_rows, int tile_columns, const auto& decode,
                 const auto& multiply) {
  std::vector<Range> bands;
  std::vector<Range> strips;
  for (const Range& chunk : op.chunks) Split(chunk, tile_rows, bands);
  Split({0, op.y.columns}, tile_columns, strips);
  // A strip's tiles are adjacent tasks, so few strips are decoded by two threads.
  std::vector<std::pair<int, decltype(decode(Range()))>> decoded(omp_get_max_threads(), {-1, {}});
  ParallelTasks(std::ssize(strips) * std::ssize(bands), [&](int64_t task) {
    const Range outputs = strips[task / bands.size()];
    auto& [first_output, weights] = decoded[omp_get_thread_num()];
    if (std::exchange(first_output, outputs.begin) != outputs.begin) weights = decode(outputs);
    multiply(bands[task % bands.size()], outputs, weights);
  });
}

const float* BiasOf(const ops::FrozenProduct& op, Range outputs) {
  return op.bias == nullptr ? nullptr : op.bias + outputs.begin;
}

// Calls visit(the part of an addition that reaches a tile, its columns in the tile).
void ForEachAddition(const ops::FrozenProduct& op, Range rows, Range outputs, const auto& visit) {
  for (ops::Product part : op.additions) {
    const int64_t offset = (part.c.data - op.y.data) / SizeOf(op.y.type);
    const int row = rows.begin - static_cast<int>(offset / op.y.stride);
    const int column = static_cast<int>(offset % op.y.stride);
    const int first = std::max(column, outputs.begin);
    const Range own{first - column, std::min(column + part.c.columns, outputs.end()) - first};
    if (row < 0 || row >= part.c.rows || own.count <= 0) continue;
    part.a = part.a.Rows({row, rows.count});
    part.b = part.transpose_b ? part.b.Rows(own) : part.b.Columns(own);
    visit(part, Range{first - outputs.begin, own.count});
  }
}

// Has `multiply` write a tile without its additions, and adds them before anything is rounded.
void FillTile(const ops::FrozenProduct& op, Range rows, Range outputs, const auto& multiply) {
  thread_local Scratch scratch;
  const Matrix y = op.y.Rows(rows).Columns(outputs);
  const bool rounds = y.type != Type::kFloat32;
  const Matrix sums = rounds ? Matrix::Dense(scratch.Get<float>(int64_t{y.rows} * y.columns), Type::kFloat32,
                                             y.rows, y.columns)
                             : y;
  multiply(sums);
  ForEachAddition(op, rows, outputs, [&](ops::Product part, Range columns) {
    part.c = sums.Columns(columns);
    MultiplyOnOneThread(part);
  });
  if (rounds) Compute({.factors = y.type, .addend = sums, .c = y});
}

Panel DecodePanel(const ops::FrozenProduct& op, Range outputs, Range depth) {
  thread_local Scratch scratch;
  const int steps = RoundUp(depth.count, 32) / 2;
  const Panel panel{scratch.Get<uint32_t>(int64_t{steps} * kPanelColumns), kPanelColumns};
  DecodePaired(op.weight, op.backward ? depth : outputs, op.backward ? outputs : depth, !op.backward, panel);
  std::fill(panel.From(DivideUp(depth.count, 2), 0).words, panel.From(steps, 0).words, 0);
  return panel;
}

// Appends a term for each addition that reaches a tile.
void AppendAdditions(const ops::FrozenProduct& op, Range rows, Range outputs, std::vector<Term>& terms) {
  constexpr int kStride = kPanelColumns + kPanelPadding;
  thread_local std::vector<Scratch> scratch;
  ForEachAddition(op, rows, outputs, [&](const ops::Product& part, Range columns) {
    scratch.resize(std::max(scratch.size(), terms.size()));
    const int64_t words = int64_t{DivideUp(part.depth(), 2)} * kStride;
    const Panel panel{scratch[terms.size() - 1].Get<uint32_t>(words), kStride};
    if (columns.count < outputs.count) std::fill_n(panel.words, words, 0);
    Pack(part.b, part.transpose_b, panel.From(0, columns.begin));
    terms.push_back({Factor::Plain(part.a), panel, part.depth()});
  });
}

// A deep product, such as the head's backward one, goes in layers whose panels fit the cache.
void MultiplyInPanels(const ops::FrozenProduct& op) {
  constexpr int kLayerDepth = 3072;
  thread_local Scratch scratch;
  std::vector<Range> layers;
  Split({0, op.x.columns}, kLayerDepth, layers);
  const Matrix partial =
      Matrix::Dense(scratch.Get<float>(layers.size() > 1 ? int64_t{op.y.rows} * op.y.columns : 0),
                    Type::kFloat32, op.y.rows, op.y.columns);
  const Matrix bias =
      Matrix::Dense(const_cast<float*>(op.bias), Type::kFloat32, 1, op.y.columns).Repeated(op.y.rows);
  for (const Range& depth : layers) {
    const bool last = depth.end() == op.x.columns;
    ForEachTile(
        op, kTileRows / 2, kPanelColumns, [&](Range outputs) { return DecodePanel(op, outputs, depth); },
        [&](Range rows, Range outputs, Panel weights) {
          const auto tile = [&](const Matrix& all) { return all ? all.Rows(rows).Columns(outputs) : all; };
          thread_local std::vector<Term> terms;
          terms = {{Factor::Plain(op.x.Rows(rows).Columns(depth)), weights, depth.count}};
          if (last) AppendAdditions(op, rows, outputs, terms);
          Compute({.factors = op.x.type,
                   .terms = terms,
                   .addend = tile(depth.begin == 0 ? bias : partial),
                   .c = tile(last ? op.y : partial)});
        });
  }
}

// Without paired panels oneDNN repacks both factors in each call, which larger tiles amortize.
void MultiplyByOneDnn(const ops::FrozenProduct& op) {
  const bool pairs = op.x.type == Type::kBFloat16 && ReadsPairedPanels();
  const auto paired = [&](Range outputs) { return pairs && outputs.count == kPanelColumns; };
  const Range depth{0, op.x.columns};
  const auto decode = [&](Range outputs) {
    if (paired(outputs))
      return Matrix::Dense(DecodePanel(op, outputs, depth).words, op.x.type, depth.count, kPanelColumns);
    const Range rows = op.backward ? depth : outputs;
    const Range columns = op.backward ? outputs : depth;
    if (op.weight.format == DenseFormat(op.x.type)) return op.weight.Dense().Rows(rows).Columns(columns);
    thread_local Scratch scratch;
    const Matrix weights = Matrix::Dense(scratch.Get<float>(int64_t{rows.count} * columns.count), op.x.type,
                                         rows.count, columns.count);
    Decode(op.weight.Rows(rows), columns.begin, weights);
    return weights;
  };
  const int size = pairs ? 1 : 3;
  ForEachTile(op, size * kTileRows, size * kPanelColumns, decode,
              [&](Range rows, Range outputs, const Matrix& weights) {
                FillTile(op, rows, outputs, [&](const Matrix& sums) {
                  Multiply({.a = op.x.Rows(rows),
                            .b = weights,
                            .c = sums,
                            .transpose_b = !paired(outputs) && !op.backward},
                           BiasOf(op, outputs), paired(outputs));
                });
              });
}

void MultiplySingleRows(const ops::FrozenProduct& op) {
  ForEachTile(
      op, 1, kPanelColumns, [&](Range outputs) { return op.weight.Rows(outputs); },
      [&](Range row, Range outputs, const FrozenMatrix& weights) {
        FillTile(op, row, outputs, [&](const Matrix& sums) {
          MultiplyOneRow(op.x.Rows(row), weights, BiasOf(op, outputs), sums);
        });
      });
}

}  // namespace

void Execute(const ops::Decode& op) {
  std::vector<Range> bands;
  Split({0, op.to.rows}, kTileRows, bands);
  ParallelRows(static_cast<int>(bands.size()),
               [&](int band) { Decode(op.weight.Rows(bands[band]), 0, op.to.Rows(bands[band])); });
}

void Execute(const ops::FrozenProduct& op) {
  Matrix x = op.x;
  if (op.weight.format == Format::kFloat8) {
    thread_local Scratch scratch;
    x = Matrix::Dense(scratch.Get<float>(int64_t{x.rows} * x.columns), x.type, x.rows, x.columns);
    RoundRowsToFloat8(op.x, op.weight, op.backward, x);
  }
  for (const bool singles : {true, false}) {
    std::vector<Range> chunks(std::from_range, op.chunks);
    std::erase_if(chunks, [&](Range chunk) {
      return singles != (chunk.count == 1 && !op.backward && MultipliesOneRow(op.weight));
    });
    if (chunks.empty()) continue;
    ops::FrozenProduct part = op;
    part.x = x;
    part.chunks = chunks;
    (singles                         ? MultiplySingleRows
     : MultipliesInPanels(op.x.type) ? MultiplyInPanels
                                     : MultiplyByOneDnn)(part);
  }
}

}  // namespace graft::cpu
