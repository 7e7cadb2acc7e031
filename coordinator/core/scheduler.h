#pragma once

#include <map>
#include <string>

#include "coordinator/core/group.h"
#include "coordinator/core/job_queue.h"

namespace graft {

using Groups = std::map<std::string, Group>;

// How the reason starts when a job is too large for every worker that has its base.
inline constexpr std::string_view kFitsNoWorker = "for a worker with more memory";

// How the scheduler's decisions take effect. Each must have taken effect when it returns.
class SchedulerActions {
 public:
  virtual ~SchedulerActions() = default;

  virtual void Place(v1::JobRecord& job, Group& group, int rank, bool sharded) = 0;
  // Asks the worker to save the job and give it back. It stays booked until that has happened.
  virtual void Release(v1::JobRecord& job, const std::string& why) = 0;
};

// Places the queued jobs that fit. For a job that does not, it preempts lower priorities or reserves a group.
// Then it moves running jobs towards idle ranks. docs/cluster.md gives the rules.
void Schedule(JobQueue& queue, Groups& groups, double now, SchedulerActions& actions);

}  // namespace graft
