#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "datasets/order.h"
#include "datasets/shards.h"
#include "engine/optimizer.h"
#include "engine/round.h"

namespace graft {

struct JobData {
  v1::Shard train;
  std::optional<v1::Shard> eval;
  References references;  // Empty when the job resumes.
  TeacherParts teacher;
};

// Whether the job takes the optimizer's state and the place in the data from `start`, and not just the
// weights.
inline bool GoesOnFrom(const v1::Job& job, const Checkpoint& start) {
  return start.job.id() == job.id() || job.spec().has_continue_from();
}

// One job on one device. It works through rounds, each an update or an evaluation, one chunk at a time.
// Which round comes next follows from what a checkpoint holds, so a job can be saved between any two passes.
class TrainingJob {
 public:
  // `start` is null, or the job's own checkpoint, or the one that its continue_from or init_from names.
  TrainingJob(Device& device, FrozenModel& model, v1::Job job, JobData data, const Checkpoint* start,
              bool paged);

  const v1::Job& job() const { return job_; }
  const v1::Progress& progress() const { return progress_; }
  std::span<const UpdateMetrics> metrics() const { return metrics_; }
  const Adapter& adapter() const { return adapter_; }
  Optimizer& optimizer() { return optimizer_; }

  bool evaluating() const;
  bool finished() const {
    return !failure_ && (progress_.step() >= job_.steps() || progress_.stopped_early()) && !evaluating();
  }
  // Whether this rank has a chunk to run. If not, a sharded job that is still going waits for Update.
  bool active() const { return !failure_ && !round_->complete(); }
  bool sharded() const { return data_.train.ranks() > 1; }
  const std::optional<std::string>& failure() const { return failure_; }
  void Fail(const std::string& reason) { failure_ = reason; }
  // The job ends after this round, and an evaluation if it has not just had one.
  void StopEarly() { stop_wanted_ = true; }

  // This rank's share of the current round.
  Round& round() { return *round_; }

  // Ends a round, once the gradients and `tally` are those of all ranks. It does not wait for the device.
  void Update(Tally tally);
  // Call it after Update. Records the round, or fails the job if its numbers are not finite, and begins the
  // next.
  void Conclude();

  // The state after the last update. The caller sets `base_config`.
  Checkpoint Save() const;

 private:
  void GoOnFrom(const Checkpoint& start);
  void BeginRound();
  void RecordUpdate();
  void RecordEvaluation();
  bool OutOfPatience() const;
  // The updates that the optimizer and the schedule count: all, or those before or after a method's restart.
  Range Phase() const;
  double learning_rate() const;

  Device& device_;
  const ModelSpec& model_;
  v1::Job job_;
  JobData data_;
  DataOrder order_;
  Adapter adapter_;
  Optimizer optimizer_;
  v1::Progress progress_;
  std::vector<UpdateMetrics> metrics_;
  std::optional<std::string> failure_;
  std::vector<int> rung_steps_;
  bool stop_wanted_ = false;

  std::unique_ptr<Task> task_;
  std::optional<ReferenceModel> reference_;
  std::optional<Teacher> teacher_;
  std::vector<float> best_weights_;  // The trained ones, if the job keeps them.

  std::optional<Round> round_;
  Tally tally_;  // Of all ranks.
  double round_started_at_ = 0;
  std::deque<double> recent_starts_;  // Of the last few updates.
};

}  // namespace graft
