#pragma once

#include "kernels/ops.h"

namespace graft::cpu {

// By whichever kernel suits its type. Call it inside a task of threads.h.
void MultiplyOnOneThread(const ops::Product& product);

}  // namespace graft::cpu
