#include "coordinator/core/cluster.h"

#include <algorithm>

#include "common/error.h"
#include "coordinator/core/sweeps.h"

namespace graft {
namespace {

constexpr int kGroupRankLimit = 4096;

const std::string& NameOf(const v1::JobRecord& job) { return job.job().spec().name(); }

void SetNewestCheckpoint(v1::JobRecord& job, const v1::StoredCheckpoint& checkpoint) {
  job.set_checkpoint(checkpoint.name());
  job.set_checkpoint_hash(checkpoint.hash());
  *job.mutable_saved() = checkpoint.progress();
}

// It quotes the source's error only if that is the root cause, so its length does not grow along a chain.
std::string DescribeEndedSource(const v1::JobRecord& source) {
  const bool is_root_cause = source.attempt() > 0 || AwaitedJobs(source).empty();
  return fmt::format("it starts from job \"{}\", which ended as {}. {}", NameOf(source),
                     StateName(source.state()), is_root_cause ? source.error() : "");
}

}  // namespace

Cluster::Cluster(ClusterOptions options, std::vector<v1::JobRecord> records,
                 const std::vector<v1::Submission>& submissions, double now)
    : options_(options), now_(now) {
  std::ranges::sort(records, {}, &v1::JobRecord::sequence);
  // A group's size is known again with its first heartbeat. Until then it has the ranks that its jobs need.
  for (const v1::JobRecord& record : records) {
    if (!record.has_placement()) continue;
    Group& group = groups_[record.placement().group()];
    group.info.set_id(record.placement().group());
    group.ranks.resize(std::max<size_t>(group.ranks.size(), record.placement().rank() + record.ranks()));
    for (RankSlot& rank : group.ranks) rank.heard_at = now;
  }
  for (v1::JobRecord& record : records) {
    v1::JobRecord& job = jobs_.Insert(std::move(record));
    if (job.has_placement()) Book(job, groups_[job.placement().group()]);
    if (job.state() == v1::JOB_STATE_QUEUED) Enqueue(job);
  }
  for (const v1::Submission& submission : submissions) jobs_.Insert(submission);
}

void Cluster::Submit(v1::Submission submission, std::vector<v1::JobRecord> records, double now) {
  now_ = now;
  for (v1::JobRecord& record : records) {
    record.set_owner(submission.owner());
    record.set_sequence(jobs_.NextSequence());
    v1::JobRecord& job = jobs_.Insert(std::move(record));
    jobs_.Note(job, now_, "submitted");
    Enqueue(job);
  }
  submission.set_sequence(jobs_.NextSequence());
  jobs_.Insert(submission);
  jobs_.changes().submissions.insert(submission.id());
}

void Cluster::Enqueue(v1::JobRecord& job) {
  job.set_state(v1::JOB_STATE_QUEUED);
  bool ready = true;
  for (const std::string& id : AwaitedJobs(job)) {
    const v1::JobRecord* source = jobs_.Find(id);
    if (source != nullptr && source->state() == v1::JOB_STATE_SUCCEEDED) continue;
    ready = false;
    if (source != nullptr && !HasEnded(*source)) continue;
    End(job, v1::JOB_STATE_FAILED,
        source == nullptr ? "a job that it starts from was deleted" : DescribeEndedSource(*source));
    return;
  }
  if (ready) queue_.Add(job);
}

void Cluster::End(v1::JobRecord& job, v1::JobState state, const std::string& error) {
  queue_.Remove(job);
  job.set_state(state);
  job.set_error(error);
  if (job.job().spec().sweep().has_early_stopping()) to_compare_.insert(job.job().id());
  if (state == v1::JOB_STATE_SUCCEEDED) {
    recent_.erase(job.job().id());
    DropPreviousCheckpoint(job);
  }
  jobs_.Note(job, now_, error.empty() ? StateName(state) : "failed: " + error);

  // Only the outermost call visits dependents, so a long chain of failures does not overflow the stack.
  ended_.push_back(&job);
  if (ended_.size() > 1) return;
  for (; !ended_.empty(); ended_.pop_front()) {
    for (v1::JobRecord* dependent : jobs_.DependentsOf(*ended_.front())) {
      if (dependent->state() != v1::JOB_STATE_QUEUED) continue;
      queue_.Remove(*dependent);
      Enqueue(*dependent);
    }
  }
}

std::string Cluster::WhyWaiting(const v1::JobRecord& job) const {
  if (job.state() != v1::JOB_STATE_QUEUED) return "";
  for (const std::string& id : AwaitedJobs(job)) {
    const v1::JobRecord* source = jobs_.Find(id);
    if (source != nullptr && !HasEnded(*source))
      return fmt::format("for job \"{}\" to succeed", NameOf(*source));
  }
  const Line* line = queue_.LineOf(job);
  return line == nullptr || line->reason.empty() ? "for its turn" : line->reason;
}

void Cluster::FailOversizedJobs(double now) {
  now_ = now;
  for (const auto& [sequence, job] : jobs_.all()) {
    const std::string reason = WhyWaiting(*job);
    if (reason.starts_with(kFitsNoWorker))
      End(*jobs_.Find(job->job().id()), v1::JOB_STATE_FAILED, "it would wait " + reason);
  }
}

void Cluster::Control(const std::vector<std::string>& job_ids, v1::ControlRequest::Action action,
                      double now) {
  now_ = now;
  if (action == v1::ControlRequest::ACTION_DELETE) {
    Delete(job_ids);
    return;
  }
  // In submission order, so that a job is resumed before those that start from it.
  std::map<int64_t, v1::JobRecord*> by_sequence;
  for (const std::string& id : job_ids) {
    v1::JobRecord* job = jobs_.Find(id);
    by_sequence[job->sequence()] = job;
  }
  for (const auto& [sequence, job] : by_sequence) Apply(action, *job);
}

void Cluster::Apply(v1::ControlRequest::Action action, v1::JobRecord& job) {
  const bool paused = job.state() == v1::JOB_STATE_PAUSED;
  const bool retries = action == v1::ControlRequest::ACTION_RESUME && !CanStillSucceed(job);
  if (HasEnded(job) && !retries) return;
  if (action == v1::ControlRequest::ACTION_CANCEL) {
    Release(job, "because it was cancelled");
    End(job, v1::JOB_STATE_CANCELLED);
  } else if (action == v1::ControlRequest::ACTION_PAUSE && !paused) {
    Release(job, "to pause");
    queue_.Remove(job);
    job.set_state(v1::JOB_STATE_PAUSED);
    jobs_.Note(job, now_, "paused");
  } else if (action == v1::ControlRequest::ACTION_RESUME && (paused || retries)) {
    if (retries) job.set_losses(0);
    job.clear_error();
    jobs_.Note(job, now_, "resumed");
    job.set_state(v1::JOB_STATE_RUNNING);  // If it is still being saved, it is queued after that.
    if (!job.has_placement()) Enqueue(job);
  }
}

void Cluster::Delete(const std::vector<std::string>& job_ids) {
  for (const std::string& id : job_ids) {
    const v1::JobRecord& job = *jobs_.Find(id);
    if (!HasEnded(job))
      throw InputError("job \"{}\" is {}. Cancel it first.", NameOf(job), StateName(job.state()));
    for (const v1::JobRecord* dependent : jobs_.DependentsOf(job)) {
      if (!HasEnded(*dependent))
        throw InputError("job \"{}\" starts from job \"{}\", and has not ended", NameOf(*dependent),
                         NameOf(job));
    }
  }
  for (const std::string& id : job_ids) {
    v1::JobRecord& job = *jobs_.Find(id);
    if (job.has_placement()) Unplace(job);
    recent_.erase(id);
    jobs_.Erase(job);
  }
}

void Cluster::Book(v1::JobRecord& job, Group& group) {
  for (RankSlot& rank : group.RanksOf(job.placement())) {
    if (rank.idle()) rank.active_at = now_;
    rank.Book(job);
  }
  queue_.CountStart(job.owner());
}

void Cluster::Place(v1::JobRecord& job, Group& group, int rank, bool sharded) {
  queue_.Remove(job);
  job.set_state(v1::JOB_STATE_RUNNING);
  recent_.erase(job.job().id());
  job.set_attempt(job.attempt() + 1);
  job.set_ranks(sharded ? group.info.ranks() : 1);
  v1::Placement& placement = *job.mutable_placement();
  placement.set_group(group.info.id());
  placement.set_rank(rank);
  placement.set_sharded(sharded);
  placement.set_since(now_);
  Book(job, group);
  jobs_.Note(job, now_,
             fmt::format("started at step {} on {} of group {} ({})", job.saved().step(),
                         sharded ? fmt::format("all {} ranks", job.ranks()) : fmt::format("rank {}", rank),
                         group.info.id(), group.ranks[rank].info.host()));
}

void Cluster::Release(v1::JobRecord& job, const std::string& why) {
  if (!job.has_placement() || job.placement().releasing()) return;
  job.mutable_placement()->set_releasing(true);
  jobs_.Note(job, now_, "stopping " + why);
}

void Cluster::Unplace(v1::JobRecord& job) {
  Group& group = groups_.at(job.placement().group());
  for (RankSlot& rank : group.RanksOf(job.placement())) rank.Unbook(job);
  group.busy_at = now_;
  queue_.CountStop(job.owner());
  job.clear_placement();
  *job.mutable_progress() = job.saved();
  job.mutable_progress()->clear_steps_per_second();
  job.mutable_progress()->clear_tokens_per_second();
  jobs_.changes().jobs.insert(job.job().id());
}

v1::JobRecord* Cluster::Holding(const v1::Attempt& attempt) {
  v1::JobRecord* job = jobs_.Find(attempt.job_id());
  return job != nullptr && job->has_placement() && job->attempt() == attempt.number() ? job : nullptr;
}

void Cluster::DropPreviousCheckpoint(v1::JobRecord& job) {
  if (!job.has_previous_checkpoint()) return;
  jobs_.changes().obsolete_checkpoints.push_back(job.previous_checkpoint().name());
  job.clear_previous_checkpoint();
}

void Cluster::RecordCheckpoint(v1::JobRecord& job, const v1::StoredCheckpoint& checkpoint) {
  DropPreviousCheckpoint(job);
  if (!job.checkpoint().empty()) *job.mutable_previous_checkpoint() = GetNewestCheckpoint(job);
  if (checkpoint.progress().step() > job.saved().step()) job.set_losses(0);
  SetNewestCheckpoint(job, checkpoint);
  recent_[job.job().id()].DropThrough(job.saved().step() - 1);  // The last may be evaluated yet.
  jobs_.Note(job, now_, fmt::format("saved at step {}, loss {:.4f}", job.saved().step(), job.saved().loss()));
}

void Cluster::AdoptCheckpoint(v1::JobRecord& job, const v1::StoredCheckpoint& checkpoint, bool is_final,
                              double now) {
  now_ = now;
  RecordCheckpoint(job, checkpoint);
  *job.mutable_progress() = job.saved();
  if (!is_final || job.state() == v1::JOB_STATE_CANCELLED) return;
  if (job.has_placement()) Unplace(job);
  End(job, v1::JOB_STATE_SUCCEEDED);
}

void Cluster::DiscardCheckpoint(v1::JobRecord& job, double now) {
  now_ = now;
  const std::string problem =
      fmt::format("its checkpoint of step {} is damaged or missing", job.saved().step());
  SetNewestCheckpoint(job, job.previous_checkpoint());
  job.clear_previous_checkpoint();
  *job.mutable_progress() = job.saved();
  recent_.erase(job.job().id());
  if (job.state() == v1::JOB_STATE_SUCCEEDED) {
    End(job, v1::JOB_STATE_FAILED, problem);
  } else {
    jobs_.Note(job, now_, fmt::format("{}: falling back to step {}", problem, job.saved().step()));
  }
}

bool Cluster::Commit(const v1::CommitHeader& header, const std::string& checkpoint, double now,
                     const std::string& checkpoint_hash) {
  now_ = now;
  v1::JobRecord* job = Holding(header.attempt());
  if (!checkpoint.empty()) {
    if (job != nullptr && header.progress().step() >= job->saved().step()) {
      RecordCheckpoint(*job, MakeStoredCheckpoint(checkpoint, checkpoint_hash, header.progress()));
    } else {
      jobs_.changes().obsolete_checkpoints.push_back(checkpoint);
    }
  }
  if (job == nullptr) return false;
  if (header.outcome() == v1::CommitHeader::OUTCOME_SAVED) return true;

  Unplace(*job);
  if (HasEnded(*job)) return true;
  if (header.outcome() == v1::CommitHeader::OUTCOME_SUCCEEDED) {
    End(*job, v1::JOB_STATE_SUCCEEDED);
  } else if (header.outcome() == v1::CommitHeader::OUTCOME_FAILED) {
    if (header.has_progress()) *job->mutable_progress() = header.progress();
    End(*job, v1::JOB_STATE_FAILED, header.error());
  } else if (job->state() == v1::JOB_STATE_RUNNING) {
    Enqueue(*job);
  }
  return true;
}

Group& Cluster::Admit(const v1::HeartbeatRequest& request) {
  const int ranks = request.group().ranks();
  const auto known = groups_.find(request.group().id());
  const bool resized =
      known != groups_.end() && (known->second.ranks_seen > 0 ? known->second.info.ranks() != ranks
                                                              : std::ssize(known->second.ranks) > ranks);
  if (ranks > kGroupRankLimit || request.rank().rank() < 0 || request.rank().rank() >= ranks || resized ||
      !v1::DeviceClass_IsValid(request.rank().device_class())) {
    throw InputError("rank {} of {} is not a valid worker", request.rank().rank(), ranks);
  }
  Group& group = groups_[request.group().id()];
  if (group.ranks_seen == 0) {
    group.info = request.group();
    group.ranks.resize(ranks);
    group.busy_at = now_;
    for (RankSlot& rank : group.ranks) rank.heard_at = now_;
  }
  return group;
}

void Cluster::TakeReport(v1::JobRecord& job, const v1::JobReport& report) {
  if (report.progress().step() < job.progress().step()) return;
  if (report.progress().rung_evals_size() > job.progress().rung_evals_size())
    to_compare_.insert(job.job().id());
  *job.mutable_progress() = report.progress();
  for (const v1::Update& update : report.updates()) recent_[job.job().id()].Add(update);
}

const RecentUpdates* Cluster::RecentUpdatesOf(const std::string& job_id) const {
  const auto found = recent_.find(job_id);
  return found == recent_.end() || found->second.all().empty() ? nullptr : &found->second;
}

void Cluster::HalveSweeps() {
  while (!to_compare_.empty()) {
    const v1::JobRecord* job = jobs_.Find(to_compare_.extract(to_compare_.begin()).value());
    if (job == nullptr) continue;
    const std::vector<v1::JobRecord*> members = jobs_.SweepOf(*job);
    for (const v1::JobRecord* member : members) to_compare_.erase(member->job().id());
    for (v1::JobRecord* behind : MarkOutrun(members))
      jobs_.Note(
          *behind, now_,
          fmt::format("stopping early: its sweep has better jobs at rung {}", behind->outrun_at() + 1));
  }
}

v1::HeartbeatReply Cluster::Heartbeat(const v1::HeartbeatRequest& request, double now) {
  now_ = now;
  Group& group = Admit(request);
  RankSlot& rank = group.ranks[request.rank().rank()];
  if (!std::exchange(rank.seen, true)) ++group.ranks_seen;
  rank.info = request.rank();
  rank.heard_at = now;
  if (std::exchange(rank.activity, request.activity()) != request.activity()) rank.active_at = now;
  for (const v1::JobReport& report : request.jobs()) {
    if (v1::JobRecord* job = Holding(report.attempt())) TakeReport(*job, report);
  }
  rank.Recount();
  if (request.wants_to_leave()) Drain(group.info.id(), now);

  v1::HeartbeatReply reply;
  for (const v1::JobRecord* job : rank.jobs()) {
    if (job->placement().rank() != rank.info.rank()) continue;
    v1::Assignment& assignment = *reply.add_assignments();
    assignment.mutable_attempt()->set_job_id(job->job().id());
    assignment.mutable_attempt()->set_number(job->attempt());
    assignment.set_sharded(job->placement().sharded());
    assignment.set_release(job->placement().releasing());
    assignment.set_owner(job->owner());
    assignment.set_stop(job->has_outrun_at());
    const RecentUpdates* recent = RecentUpdatesOf(job->job().id());
    assignment.set_reported_step(recent == nullptr ? job->saved().step() : recent->all().back().step());
  }
  reply.set_leave(group.draining && group.idle());
  reply.set_abort(group.hung);
  // Prompt in a small cluster, most of all for a rank that waits for work, and about 500 heartbeats a second
  // in a large one.
  reply.set_next_heartbeat_seconds(std::min(
      std::max(rank.idle() ? 0.1 : 0.3, static_cast<double>(ranks_) / 500), options_.lease_seconds / 4));
  return reply;
}

void Cluster::Drain(const std::string& group_id, double now) {
  now_ = now;
  Group& group = groups_.at(group_id);
  group.draining = true;
  for (v1::JobRecord* job : group.Jobs()) Release(*job, "because its worker is leaving");
}

void Cluster::TakeBackJobs(Group& group, const std::string& why, bool counts) {
  for (v1::JobRecord* job : group.Jobs()) {
    if (counts && !job->placement().releasing()) job->set_losses(job->losses() + 1);
    Unplace(*job);
    if (job->state() != v1::JOB_STATE_RUNNING) continue;
    jobs_.Note(*job, now_, fmt::format("lost group {}: {}", group.info.id(), why));
    if (job->losses() < kLossesUntilFailure) {
      Enqueue(*job);
    } else {
      End(*job, v1::JOB_STATE_FAILED,
          fmt::format("its worker was lost {} times after step {}, the last {} with no other job on it. See "
                      "that worker's log.",
                      job->losses(), job->saved().step(), kLossesUntilFailure - kLossesUntilAlone));
    }
  }
}

void Cluster::ForgetGroups(bool crashed, double now) {
  now_ = now;
  for (auto& [id, group] : groups_) TakeBackJobs(group, "it has exited", crashed);
  groups_.clear();
}

bool Cluster::Stalled(Group& group) const {
  const auto quiet = [&](const RankSlot& rank) { return now_ - rank.active_at > options_.stall_seconds; };
  return std::ranges::any_of(group.ranks, [&](const RankSlot& rank) {
    return quiet(rank) && std::ranges::any_of(rank.jobs(), [&](const v1::JobRecord* job) {
             return std::ranges::all_of(group.RanksOf(job->placement()), quiet);
           });
  });
}

void Cluster::ExtendDeadlines(double pause_seconds, double now) {
  // After a long pause a worker may have to reconnect, so it gets a whole lease.
  const bool renews_leases = pause_seconds > options_.lease_seconds / 2;
  for (auto& [id, group] : groups_) {
    group.busy_at += pause_seconds;
    for (RankSlot& rank : group.ranks) {
      rank.heard_at = renews_leases ? now : rank.heard_at + pause_seconds;
      rank.active_at += pause_seconds;
    }
  }
}

void Cluster::Tick(double now) {
  now_ = now;
  ranks_ = 0;
  for (auto entry = groups_.begin(); entry != groups_.end();) {
    Group& group = entry->second;
    if (std::ranges::any_of(group.ranks, [&](const RankSlot& rank) {
          return now - rank.heard_at > options_.lease_seconds;
        })) {
      TakeBackJobs(group, "its lease ran out", true);
      entry = groups_.erase(entry);
      continue;
    }
    if (Stalled(group)) {
      group.hung = true;
      TakeBackJobs(group, fmt::format("it made no progress for {} s", options_.stall_seconds), true);
    }
    ranks_ += group.ranks.size();
    ++entry;
  }
  HalveSweeps();
  Schedule(queue_, groups_, now, *this);
  for (auto& [id, group] : groups_) {
    const double patience = group.info.exit_when_idle_seconds();
    if (patience > 0 && group.open() && group.idle() && now - group.busy_at >= patience)
      group.draining = true;
  }
}

}  // namespace graft
