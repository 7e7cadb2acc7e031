#pragma once

#include <string>

#include "kernels/matrix.h"

// Which kernels suit this processor.
namespace graft::cpu {

// Call it before any kernel. It holds Highway to the instructions that oneDNN may use, so that
// ONEDNN_MAX_CPU_ISA limits both.
void ChooseInstructions();
std::string VectorInstructions();

bool HasBFloat16Products();

// Whether factors of this type are for panels.h rather than for oneDNN, which is better in float32 and with
// Intel's matrix units.
bool MultipliesInPanels(Type type);

}  // namespace graft::cpu
