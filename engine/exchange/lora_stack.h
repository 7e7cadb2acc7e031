#pragma once

#include <span>

#include "engine/methods/method.h"

namespace graft {

// Whether it is PEFT's LoRA without DoRA.
bool IsPlainLora(const Foreign& method);

// One LoRA that computes the sum of the plain LoRAs in `stack`: s₁·B₁·A₁ + s₂·B₂·A₂ = s₂·[s₁/s₂·B₁ B₂]·[A₁;
// A₂]. It has the scale and the dropout of the last one. Modules are padded with zeros to one rank.
Foreign ConcatenateLoras(std::span<const Foreign* const> stack, const ModelSpec& model);

}  // namespace graft
