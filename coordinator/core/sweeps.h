#pragma once

#include <vector>

#include "graft/v1/cluster.pb.h"

// How the jobs of one sweep compare.
namespace graft {

// Those that have a score and may yet give a result, the best first.
std::vector<const v1::JobRecord*> Ranked(const std::vector<v1::JobRecord*>& members);

// Asynchronous successive halving (Li et al., 2020): marks and returns those that are not among the best
// 1/factor at the last rung that they have reached. Running jobs that have yet to reach it count as worse, so
// jobs that run side by side are not stopped for being first.
std::vector<v1::JobRecord*> MarkOutrun(const std::vector<v1::JobRecord*>& members);

}  // namespace graft
