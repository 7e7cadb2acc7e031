#pragma once

#include "engine/frozen_model.h"
#include "engine/tape.h"

namespace graft {

// The last hidden states of a batch's target rows and of its pooled rows. Each is absent if it has none.
struct Hidden {
  Var targets, pooled;
};

Hidden RunTransformer(Tape& tape, const FrozenModel& model);

}  // namespace graft
