#pragma once

#include <cmath>
#include <vector>

#include "checkpoints/parameter.h"
#include "common/files.h"
#include "graft/v1/job.pb.h"

namespace graft {

inline constexpr int kCheckpointFormatVersion = 2;

// One row of /metrics.
struct UpdateMetrics {
  double loss = 0;
  double learning_rate = 0;
  double gradient_norm = 0;
  double tokens = 0;
  double eval_loss = NAN;  // NaN unless the job was evaluated after this update.

  v1::Update AtStep(int step) const;
};

// All that is needed to use an adapter, or to go on training it exactly. See docs/checkpoints.md.
struct Checkpoint {
  v1::Job job;
  v1::Progress progress;
  std::string base_config;
  std::vector<Parameter> parameters;
  std::vector<float> weights;
  std::vector<float> first_moments, second_moments;  // Of the trained parameters.
  std::vector<UpdateMetrics> metrics;
  std::vector<float>
      best_weights;  // The trained ones at the best evaluation, while a job that keeps them runs.
  int format_version = kCheckpointFormatVersion;  // Of the file that it was read from.

  bool IsFinite() const;
};

// The file appears whole or not at all. It is not synced: the coordinator syncs the copy that it is sent.
void WriteCheckpoint(const Checkpoint& checkpoint, const Path& path);

// Verifies every checksum. Throws InputError.
Checkpoint ReadCheckpoint(const Path& path);
// Its metrics alone.
std::vector<UpdateMetrics> ReadMetrics(const Path& path);

}  // namespace graft
