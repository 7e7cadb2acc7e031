#pragma once

#include <string>

#include "coordinator/core/cluster.h"

namespace graft {

inline constexpr uint64_t kRankBytes = 100;

// With the base and the pass, a job whose state takes more than 80 bytes fits no rank.
inline v1::JobRecord SampleJob(const std::string& id, uint64_t state_bytes, int priority = 0,
                               const std::string& ranks = "1") {
  v1::JobRecord record;
  v1::Job& job = *record.mutable_job();
  job.set_id(id);
  job.set_steps(10);
  job.mutable_base()->set_revision("on the hub");
  job.mutable_spec()->set_name(id);
  job.mutable_spec()->set_priority(priority);
  job.mutable_spec()->set_ranks(ranks);
  job.mutable_spec()->mutable_train()->set_batch_size(8);
  record.set_tokens_per_step(100);
  v1::MemoryNeeds& needs = *record.add_needs();
  needs.set_base_bytes(10);
  needs.set_pass_bytes(10);
  needs.set_state_bytes(state_bytes);
  return record;
}

inline void SubmitSample(Cluster& cluster, const std::string& owner, const v1::JobRecord& job, double now) {
  v1::Submission submission;
  submission.set_id("with " + job.job().id());
  submission.set_owner(owner);
  submission.add_job_ids(job.job().id());
  cluster.Submit(submission, {job}, now);
}

inline v1::HeartbeatRequest SampleHeartbeat(const std::string& group, int rank = 0, int ranks = 1) {
  v1::HeartbeatRequest request;
  request.mutable_group()->set_id(group);
  request.mutable_group()->set_ranks(ranks);
  request.mutable_rank()->set_rank(rank);
  request.mutable_rank()->set_memory_bytes(kRankBytes);
  return request;
}

inline v1::CommitHeader SampleCommit(const v1::Attempt& attempt, v1::CommitHeader::Outcome outcome,
                                     int step) {
  v1::CommitHeader header;
  *header.mutable_attempt() = attempt;
  header.set_outcome(outcome);
  header.mutable_progress()->set_step(step);
  return header;
}

}  // namespace graft
