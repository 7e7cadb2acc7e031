#include "engine/adapter_ops.h"

namespace graft {
namespace {

void RunProduct(const Tape& tape, const ops::Product& product) {
  tape.Run(ops::Products{std::span(&product, 1)});
}

// Without `centered`, only the factors apply, as they do to a gradient.
Tensor Rescaled(const Tape& tape, const Tensor& x, const std::vector<ColumnWeights>& changes, bool centered) {
  const Tensor y = tape.pass().NewLike(x);
  int done = 0;
  const auto copy_until = [&](int column) {
    if (column > done)
      tape.Run(ops::Copy{x.Columns({done, column - done}), y.Columns({done, column - done})});
  };
  for (const ColumnWeights& change : changes) {
    copy_until(change.columns.begin);
    tape.Run(ops::Affine{.x = x.Columns(change.columns),
                         .center = centered ? change.center.Repeated(x.rows) : Matrix(),
                         .factor = change.factor.value.Repeated(x.rows),
                         .addend = centered ? change.shift.value.Repeated(x.rows) : Matrix(),
                         .y = y.Columns(change.columns)});
    done = change.columns.end();
  }
  copy_until(x.columns);
  return y;
}

}  // namespace

Var Read(Tape& tape, const Weight& weight) {
  const Tensor copy = tape.pass().NewLike(weight.value);
  tape.Run(ops::Copy{weight.value, copy});
  return tape.Record(copy, bool{weight.gradient}, [&tape, sum = weight.gradient](const Tensor& d_copy) {
    tape.Run(ops::Affine{.x = d_copy, .addend = sum, .y = sum});
  });
}

Var Project(Tape& tape, const Var& x, const Weight& weight, bool inverse) {
  const Tensor y = tape.pass().New(x.value.rows, inverse ? weight.value.columns : weight.value.rows);
  RunProduct(tape, {.a = x.value, .b = weight.value, .c = y, .transpose_b = !inverse});
  return tape.Record(y, x.gradient || weight.gradient, [&tape, x, weight, inverse](const Tensor& dy) {
    if (weight.gradient) {
      RunProduct(tape, {.a = inverse ? x.value : dy,
                        .b = inverse ? dy : x.value,
                        .c = weight.gradient,
                        .transpose_a = true,
                        .accumulate = true});
    }
    if (!x.gradient) return;
    const Tensor dx = tape.pass().NewLike(x.value);
    RunProduct(tape, {.a = dy, .b = weight.value, .c = dx, .transpose_b = inverse});
    tape.Accumulate(x.gradient, dx);
  });
}

Var Rescale(Tape& tape, const Var& x, const std::vector<ColumnWeights>& changes) {
  const auto any = [&](auto holds) { return std::ranges::any_of(changes, holds); };
  const bool scales = any([](const ColumnWeights& change) { return bool{change.factor.value}; });
  const bool trains =
      any([](const ColumnWeights& change) { return change.factor.gradient || change.shift.gradient; });
  return tape.Record(
      Rescaled(tape, x.value, changes, true), x.gradient || trains,
      [&tape, changes, scales, sum = x.gradient,
       input = scales && trains ? x.value : Tensor()](const Tensor& dy) {
        for (const ColumnWeights& change : changes) {
          const Matrix d_part = dy.Columns(change.columns);
          if (change.shift.gradient)
            tape.Run(ops::ColumnSums{.x = d_part, .sums = change.shift.gradient.Row<float>(0)});
          if (!change.factor.gradient) continue;
          tape.Run(ops::ColumnSums{input.Columns(change.columns), change.center.Repeated(dy.rows), d_part,
                                   change.factor.gradient.Row<float>(0)});
        }
        if (sum) tape.Accumulate(sum, scales ? Rescaled(tape, dy, changes, false) : dy);
      });
}

Var Scale(Tape& tape, const Var& x, float scale) {
  const auto scaled = [&tape, scale](const Tensor& from) {
    const Tensor to = tape.pass().NewLike(from);
    tape.Run(ops::Affine{.x = from, .scale = scale, .y = to});
    return to;
  };
  if (scale == 1) return x;
  return tape.Record(
      scaled(x.value), x.gradient != nullptr,
      [&tape, scaled, sum = x.gradient](const Tensor& dy) { tape.Accumulate(sum, scaled(dy)); });
}

Var Insert(Tape& tape, const Var& x, Range columns, const std::vector<ops::RowMove>& moves,
           const Var& table) {
  const Matrix place = x.value.Columns(columns);
  tape.Run(ops::MoveRows{table.value ? table.value : place, moves, place});
  return tape.Record(x.value, x.gradient || table.gradient, [=, &tape, sum = x.gradient](const Tensor& dy) {
    std::vector<ops::RowMove> back;
    std::vector<ops::RowMove> cleared;
    for (const ops::RowMove& move : moves) {
      back.push_back({move.to, move.from});
      cleared.push_back({-1, move.to});
    }
    const Matrix d_place = dy.Columns(columns);
    if (!table.value) tape.Run(ops::MoveRows{d_place, back, d_place, true});
    if (table.gradient) {
      const Tensor sums = tape.pass().NewFloats(table.value.rows, table.value.columns);
      const Tensor d_table = tape.pass().NewLike(sums);
      tape.Run(ops::Affine{.y = sums});
      tape.Run(ops::MoveRows{d_place, back, sums, true});
      tape.Run(ops::Copy{sums, d_table});
      tape.Accumulate(table.gradient, d_table);
    }
    if (!sum) return;
    tape.Run(ops::MoveRows{d_place, cleared, d_place});
    tape.Accumulate(sum, dy);
  });
}

Var Choose(Tape& tape, const Var& query, const std::vector<Var>& candidates) {
  const Var all = tape.Join(candidates, true);
  const Tensor out = tape.pass().NewLike(query.value);
  const ops::Choose forward{query.value, all.value, out};
  tape.Run(forward);
  return tape.Record(out, query.gradient || all.gradient, [&tape, forward, query, all](const Tensor& d_out) {
    const Tensor d_query = tape.pass().NewLike(query.value);
    const Tensor d_all = tape.pass().NewLike(all.value);
    tape.Run(ops::ChooseBackward{forward, d_out, d_query, d_all});
    tape.Accumulate(query.gradient, d_query);
    tape.Accumulate(all.gradient, d_all);
  });
}

}  // namespace graft
