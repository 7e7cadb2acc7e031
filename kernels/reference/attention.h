#pragma once

#include "kernels/ops.h"

namespace graft::reference {

void Attend(const ops::Attention& op);
void AttendBackward(const ops::AttentionBackward& op);

}  // namespace graft::reference
