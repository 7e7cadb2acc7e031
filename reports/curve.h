#pragma once

#include <deque>
#include <span>

#include "checkpoints/checkpoint.h"
#include "graft/v1/client.pb.h"

namespace graft {

// The part of a job's curve that `request` asks for. `saved` starts at the first update, and gives way to
// `recent`. A point that stands for several updates has their means, their last step and their last held-out
// loss.
v1::Curve CurveOf(std::span<const UpdateMetrics> saved, const std::deque<v1::Update>& recent,
                  const v1::CurveRequest& request);

}  // namespace graft
