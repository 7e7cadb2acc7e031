#pragma once

#include "kernels/ops.h"

// The CPU's kernels. Each cuts its work into pieces by shape alone and sums in a fixed order, so a result
// depends neither on the number of threads nor on other chunks.
namespace graft::cpu {

void Execute(const ops::Copy& op);
void Execute(const ops::Add& op);
void Execute(const ops::Gather& op);
void Execute(const ops::MoveRows& op);
void Execute(const ops::Affine& op);
void Execute(const ops::ColumnSums& op);
void Execute(const ops::Decode& op);
void Execute(const ops::FrozenProduct& op);
void Execute(const ops::Products& op);
void Execute(const ops::Dropout& op);
void Execute(const ops::Norm& op);
void Execute(const ops::NormBackward& op);
void Execute(const ops::Rotary& op);
void Execute(const ops::NormAndRotate& op);
void Execute(const ops::Attention& op);
void Execute(const ops::AttentionBackward& op);
void Execute(const ops::Activate& op);
void Execute(const ops::ActivateBackward& op);
void Execute(const ops::Choose& op);
void Execute(const ops::ChooseBackward& op);
void Execute(const ops::InverseNorms& op);
void Execute(const ops::Gate& op);
void Execute(const ops::GateBackward& op);
void Execute(const ops::CrossEntropy& op);
void Execute(const ops::Divergence& op);
void Execute(const ops::EuclideanNorm& op);
void Execute(const ops::AdamW& op);

}  // namespace graft::cpu
