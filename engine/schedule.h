#pragma once

#include <vector>

#include "graft/v1/job.pb.h"

namespace graft {

// Fills in the defaults of a job's `train` section. Throws InputError.
void ResolveTrainSpec(v1::TrainSpec& spec, double default_learning_rate);

// The rate of the update that follows `step` earlier ones, as transformers' schedules give it.
double LearningRate(const v1::TrainSpec& spec, int step, int steps);

// The updates after which the job's sweep compares it with the others, rising. Some may be the same.
std::vector<int> RungSteps(const v1::Job& job);

inline bool WatchesHeldOutLoss(const v1::TrainSpec& spec) { return spec.has_patience() || spec.keep_best(); }
// Whether the result may be from before the last update that was planned.
inline bool MayEndEarly(const v1::JobSpec& spec) {
  return WatchesHeldOutLoss(spec.train()) || spec.sweep().has_early_stopping();
}

}  // namespace graft
