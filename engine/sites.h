#pragma once

#include "engine/adapter_spec.h"
#include "engine/frozen_model.h"
#include "engine/tape.h"

namespace graft {

// The steps of a model at which adapters act. Each does the frozen work once for the whole batch, and then
// each job's changes on its own rows.
struct Sites {
  Var Embed() const;
  Var Linear(const Var& x, int index) const;
  Var Norm(const Var& x, int index) const;
  // It changes `qkv` in place, so nothing else may use it.
  Var Attention(Var qkv, int layer) const;
  // What the methods that hook `place` make of its output.
  Var Hooked(Place place, const Var& output, const Var& input) const;

  Tape& tape;
  const FrozenModel& model;
};

}  // namespace graft
