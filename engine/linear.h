#pragma once

#include "engine/frozen_model.h"
#include "engine/tape.h"

namespace graft {

// x times the weights of the model's linear `index`: the frozen ones, or a job's own if it has replaced them,
// and then every job's low-rank terms.
Var Multiply(Tape& tape, const Var& x, const FrozenLinear& linear, int index);

}  // namespace graft
