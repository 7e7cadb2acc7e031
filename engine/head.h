#pragma once

#include "engine/models/transformer.h"

// The base's output head, and the heads of tasks.
namespace graft {

// Of the target rows. Float32: in bf16 a logit of 20 would be off by up to 0.06.
Tensor HeadLogits(const Tape& tape, const FrozenLinear& head, const Hidden& hidden);

// One column: each target's loss, and then the scores. In training it sets `hidden`'s gradients, and waits
// for the device if a member has a judge. Only a few rows' logits exist at a time.
Tensor HeadOutputs(const Tape& tape, const FrozenLinear& head, const Hidden& hidden);

}  // namespace graft
