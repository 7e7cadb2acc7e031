#pragma once

#include "engine/tape.h"

// The tape's ops on one job's rows and its own weights.
namespace graft {

// Some of an adapter's values, and the float32 gradient to add to. That is absent unless they are trained.
struct Weight {
  Matrix value, gradient;
};

// The weight as a Var of the compute type.
Var Read(Tape& tape, const Weight& weight);

// x·Wᵀ, or with `inverse`, x·W.
Var Project(Tape& tape, const Var& x, const Weight& weight, bool inverse = false);

// On some columns, y = (x - center)∘factor + center + shift. Each is one row, or absent.
struct ColumnWeights {
  Range columns;
  Weight factor, shift;
  Matrix center;
};

// `changes` are in order, and do not overlap. The other columns stay as they are.
Var Rescale(Tape& tape, const Var& x, const std::vector<ColumnWeights>& changes);
inline Var Shift(Tape& tape, const Var& x, const Weight& shift) {
  return Rescale(tape, x, {{.columns = {0, x.value.columns}, .shift = shift}});
}
Var Scale(Tape& tape, const Var& x, float scale);

// Overwrites some columns of some of x's rows with rows of `table`, or if that is absent, of x itself. It
// works in place, on x and on its gradient, so nothing else may use them.
Var Insert(Tape& tape, const Var& x, Range columns, const std::vector<ops::RowMove>& moves, const Var& table);

// See ops::Choose.
Var Choose(Tape& tape, const Var& query, const std::vector<Var>& candidates);

}  // namespace graft
