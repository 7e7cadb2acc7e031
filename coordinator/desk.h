#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "checkpoints/checkpoint.h"
#include "coordinator/state.h"

namespace graft {

// What a user may see of jobs and do to them, whether through gRPC or the dashboard. Any thread may call it.
// Everything throws InputError.
class Desk {
 public:
  explicit Desk(State& state) : state_(state) {}

  v1::JobList Status(const v1::Token& caller, const v1::Selection& selection);
  v1::JobList Control(const v1::Token& caller, const v1::ControlRequest& request);
  v1::CurveList Curves(const v1::Token& caller, const v1::CurveRequest& request);
  // Those of the jobs that exist and that the caller may see, with their events.
  v1::JobList FindJobs(const v1::Token& caller, const std::vector<std::string>& ids);
  // The verified result of one job that has succeeded, or with `selection.unfinished`, its newest intact
  // checkpoint.
  Path Result(const v1::Token& caller, const v1::Selection& selection);
  v1::GroupList Workers();

  // Of the caller's jobs, or for the administrator of all.
  struct Census {
    std::map<v1::JobState, int64_t> counts;
    std::vector<v1::JobRecord> running;  // With only their ids, names, owners, steps and progress.
  };
  Census Count(const v1::Token& caller);

 private:
  using Metrics = std::shared_ptr<const std::vector<UpdateMetrics>>;

  Metrics SavedMetrics(const std::string& checkpoint);

  State& state_;
  std::mutex mutex_;
  std::map<std::string, Metrics> read_;  // By checkpoint, whose content never changes.
  size_t read_updates_ = 0;
};

}  // namespace graft
