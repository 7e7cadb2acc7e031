#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "graft/v1/cluster.pb.h"

namespace graft {

// "queued", "running", ...
std::string StateName(v1::JobState state);
// Its references, and its teacher's adapter.
std::vector<const v1::Reference*> AdaptersOf(const v1::Job& job);
// The ids of the jobs whose results it needs.
std::set<std::string> AwaitedJobs(const v1::JobRecord& record);

v1::StoredCheckpoint MakeStoredCheckpoint(const std::string& name, const std::string& hash,
                                          const v1::Progress& progress);
// Its name is empty if the job has none.
v1::StoredCheckpoint GetNewestCheckpoint(const v1::JobRecord& record);
// The newest checkpoint's file name and the previous one's, if they exist.
std::vector<std::string> ListCheckpointNames(const v1::JobRecord& record);

inline bool HasEnded(const v1::JobRecord& record) {
  return record.state() == v1::JOB_STATE_SUCCEEDED || record.state() == v1::JOB_STATE_FAILED ||
         record.state() == v1::JOB_STATE_CANCELLED;
}

inline bool CanStillSucceed(const v1::JobRecord& record) {
  return !HasEnded(record) || record.state() == v1::JOB_STATE_SUCCEEDED;
}

// What must reach the disk before anyone is told of it. An id that is no longer in the table was deleted.
struct Changes {
  std::set<std::string> jobs, submissions;
  std::vector<std::string> obsolete_checkpoints;  // To remove once the rest is written.
};

// All jobs and submissions, and the ways to look them up. A record stays at its address until it is erased.
class JobTable {
 public:
  v1::JobRecord& Insert(v1::JobRecord record);
  void Insert(const v1::Submission& submission);
  // A submission goes with its last job.
  void Erase(const v1::JobRecord& record);

  // Each is null if there is none.
  v1::JobRecord* Find(const std::string& id);
  const v1::JobRecord* Find(const std::string& id) const;
  const v1::JobRecord* NewestNamed(const std::string& owner, const std::string& name) const;
  const v1::JobRecord* NewestInSweep(const std::string& owner, const std::string& sweep_name) const;
  const v1::Submission* FindSubmission(const std::string& id) const;
  const v1::Submission* SubmissionWithKey(const std::string& owner, const std::string& key) const;
  const v1::Submission* LatestSubmission(const std::string& owner) const;

  using BySequence = std::map<int64_t, const v1::JobRecord*>;
  const BySequence& all() const { return all_; }
  const BySequence& OwnedBy(const std::string& owner) const;
  // The newest that has the job. One that goes on with earlier jobs has them too.
  const v1::Submission& SubmissionOf(const v1::JobRecord& record) const;
  // The jobs of its sweep in that submission, itself among them.
  std::vector<v1::JobRecord*> SweepOf(const v1::JobRecord& record);
  // The jobs that start from this one's result.
  std::vector<v1::JobRecord*> DependentsOf(const v1::JobRecord& record);

  int64_t NextSequence() { return ++last_sequence_; }

  // Adds to the job's log, and marks the job as changed.
  void Note(v1::JobRecord& record, double now, std::string text);
  Changes& changes() { return changes_; }

 private:
  struct Owner {
    BySequence jobs;
    std::map<std::string, BySequence> named, swept;
    std::map<int64_t, const v1::Submission*> submissions;
    std::map<std::string, const v1::Submission*> keyed;
  };

  const Owner& OwnerNamed(const std::string& owner) const;

  std::unordered_map<std::string, v1::JobRecord> jobs_;
  std::unordered_map<std::string, v1::Submission> submissions_;
  std::map<std::string, Owner> owners_;
  BySequence all_;
  std::multimap<std::string, std::string> dependents_, submissions_of_job_;
  int64_t last_sequence_ = 0;
  Changes changes_;
};

}  // namespace graft
