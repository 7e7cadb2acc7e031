#pragma once

#include <deque>
#include <string>
#include <vector>

#include "coordinator/core/job_table.h"
#include "coordinator/core/recent_updates.h"
#include "coordinator/core/scheduler.h"
#include "graft/v1/client.pb.h"
#include "graft/v1/worker.pb.h"

namespace graft {

struct ClusterOptions {
  double lease_seconds = 10;
  // How long all the ranks of a job may go without running an op or moving a byte.
  double stall_seconds = 300;
};

// The life of jobs and workers, as a state machine with no clock, thread, socket or file. Its caller
// serializes the calls, gives the time, and writes `jobs().changes()` to disk before it tells anyone of a
// result.
class Cluster final : private SchedulerActions {
 public:
  // Leases are not stored: every group that held a job gets a new one.
  Cluster(ClusterOptions options, std::vector<v1::JobRecord> records,
          const std::vector<v1::Submission>& submissions, double now);

  JobTable& jobs() { return jobs_; }
  const Groups& groups() const { return groups_; }

  // `records` are the submission's new jobs. The jobs that one awaits must come before it.
  void Submit(v1::Submission submission, std::vector<v1::JobRecord> records, double now);
  // Throws InputError if a job must not be deleted. Any other action skips the jobs that it does not apply
  // to.
  void Control(const std::vector<std::string>& job_ids, v1::ControlRequest::Action action, double now);
  // Fails the queued jobs that are too large for every worker. For a caller that knows no other will join.
  void FailOversizedJobs(double now);
  // Empty unless the job is queued.
  std::string WhyWaiting(const v1::JobRecord& job) const;

  // Null if there are none.
  const RecentUpdates* RecentUpdatesOf(const std::string& job_id) const;

  // Throws InputError if the request makes no sense.
  v1::HeartbeatReply Heartbeat(const v1::HeartbeatRequest& request, double now);
  // Null unless a worker holds the job under that attempt. This is the fence.
  v1::JobRecord* Holding(const v1::Attempt& attempt);
  // `checkpoint` is the stored file's name, or empty. Returns false, changing no job, for a stale attempt.
  bool Commit(const v1::CommitHeader& header, const std::string& checkpoint, double now,
              const std::string& checkpoint_hash = "");
  // Makes a file that was stored but never recorded the job's newest checkpoint.
  void AdoptCheckpoint(v1::JobRecord& job, const v1::StoredCheckpoint& checkpoint, bool is_final, double now);
  // Replaces the job's newest checkpoint, which is damaged or missing, with the previous one, if there is
  // one. A job that had succeeded becomes a failed one. The file is left to the caller.
  void DiscardCheckpoint(v1::JobRecord& job, double now);

  void Drain(const std::string& group_id, double now);
  // For a caller that knows all workers to be gone. If they `crashed`, that counts against their jobs.
  void ForgetGroups(bool crashed, double now);

  // The caller served no heartbeat in the `pause_seconds` before `now`. No lease or timeout counts that time.
  void ExtendDeadlines(double pause_seconds, double now);
  // Ends leases and schedules. Call it a few times a second.
  void Tick(double now);

 private:
  void Place(v1::JobRecord& job, Group& group, int rank, bool sharded) override;
  void Release(v1::JobRecord& job, const std::string& why) override;

  void Book(v1::JobRecord& job, Group& group);
  void Unplace(v1::JobRecord& job);
  void Enqueue(v1::JobRecord& job);
  void End(v1::JobRecord& job, v1::JobState state, const std::string& error = "");
  void RecordCheckpoint(v1::JobRecord& job, const v1::StoredCheckpoint& checkpoint);
  void DropPreviousCheckpoint(v1::JobRecord& job);
  void Apply(v1::ControlRequest::Action action, v1::JobRecord& job);
  void Delete(const std::vector<std::string>& job_ids);
  void TakeBackJobs(Group& group, const std::string& why, bool counts);
  Group& Admit(const v1::HeartbeatRequest& request);
  void TakeReport(v1::JobRecord& job, const v1::JobReport& report);
  void HalveSweeps();
  bool Stalled(Group& group) const;

  ClusterOptions options_;
  double now_;
  JobTable jobs_;
  JobQueue queue_;
  Groups groups_;
  std::unordered_map<std::string, RecentUpdates> recent_;
  std::set<std::string> to_compare_;  // Jobs whose sweeps have news.
  std::deque<v1::JobRecord*> ended_;  // Jobs whose dependents End has yet to visit.
  size_t ranks_ = 0;                  // In all groups, at the last tick.
};

}  // namespace graft
