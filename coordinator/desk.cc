#include "coordinator/desk.h"

#include "coordinator/selection.h"
#include "coordinator/serving.h"
#include "reports/curve.h"

namespace graft {

v1::JobList Desk::Status(const v1::Token& caller, const v1::Selection& selection) {
  return state_.Inspect([&](Cluster& cluster) { return Selected(cluster, caller, selection).List(); });
}

v1::JobList Desk::Control(const v1::Token& caller, const v1::ControlRequest& request) {
  if (request.selection().jobs().empty()) throw InputError("name the jobs");
  const auto apply = [&](Cluster& cluster, double now) {
    Selected selected(cluster, caller, request.selection());
    std::vector<std::string> ids(selected.jobs().size());
    std::ranges::transform(selected.jobs(), ids.begin(),
                           [](const v1::JobRecord* job) { return job->job().id(); });
    const v1::JobList before = selected.List();
    cluster.Control(ids, request.action(), now);
    return request.action() == v1::ControlRequest::ACTION_DELETE ? before : selected.List();
  };
  try {
    return state_.TransactOrRollBack(apply);
  } catch (const InputError&) {
    throw;
  } catch (const Error&) {
    if (request.action() != v1::ControlRequest::ACTION_DELETE) throw;
  }
  // Deleting is the way out of a full disk, so it may use the reserve.
  state_.ReleaseDiskSpace();
  v1::JobList deleted = state_.TransactOrRollBack(apply);
  state_.ReserveDiskSpace();
  return deleted;
}

// Null if the checkpoint has just been replaced, or is damaged.
Desk::Metrics Desk::SavedMetrics(const std::string& checkpoint) {
  constexpr size_t kKeptUpdateLimit = 2'000'000;
  constexpr size_t kEntryCost = 100;
  if (checkpoint.empty()) return std::make_shared<std::vector<UpdateMetrics>>();
  const std::scoped_lock lock(mutex_);
  if (read_.contains(checkpoint)) return read_[checkpoint];
  if (read_updates_ > kKeptUpdateLimit) {
    read_.clear();
    read_updates_ = 0;
  }
  const Path path = state_.artifacts().checkpoint_folder() / checkpoint;
  try {
    const auto metrics = std::make_shared<const std::vector<UpdateMetrics>>(ReadMetrics(path));
    read_updates_ += metrics->size() + kEntryCost;
    return read_[checkpoint] = metrics;
  } catch (const InputError&) {
    return nullptr;
  }
}

v1::CurveList Desk::Curves(const v1::Token& caller, const v1::CurveRequest& request) {
  constexpr int kUpdateLimit = 1'000'000;  // They fit in a reply.
  constexpr int kMaxReadAttempts = 10;
  const std::vector<std::string> ids = state_.Inspect([&](Cluster& cluster) {
    const Selected selected(cluster, caller, request.selection());
    std::vector<std::string> trained;
    for (const v1::JobRecord* job : selected.jobs()) {
      if (!job->job().has_query()) trained.push_back(job->job().id());
    }
    return trained;
  });
  v1::CurveList list;
  int updates = 0;
  for (const std::string& id : ids) {
    std::deque<v1::Update> recent;
    Metrics saved;
    for (int tries = 0; !saved && tries < kMaxReadAttempts; ++tries) {
      saved = SavedMetrics(state_.Inspect([&](Cluster& cluster) {
        const RecentUpdates* reported = cluster.RecentUpdatesOf(id);
        recent = reported == nullptr ? std::deque<v1::Update>() : reported->all();
        const v1::JobRecord* job = cluster.jobs().Find(id);
        return job == nullptr ? "" : job->checkpoint();
      }));
    }
    if (!saved) {  // One job's damaged checkpoint must not hide the other jobs' curves.
      list.add_curves()->set_job_id(id);
      continue;
    }
    v1::Curve& curve = *list.add_curves() = CurveOf(*saved, recent, request);
    curve.set_job_id(id);
    updates += curve.updates_size();
    if (updates > kUpdateLimit)
      throw InputError("the curves have more than {} updates. Ask for fewer jobs, steps or points.",
                       kUpdateLimit);
  }
  return list;
}

Path Desk::Result(const v1::Token& caller, const v1::Selection& selection) {
  const v1::JobList jobs = Status(caller, selection);
  if (jobs.jobs_size() != 1 ||
      (jobs.jobs(0).record().state() != v1::JOB_STATE_SUCCEEDED && !selection.unfinished()))
    throw InputError("only one job that has succeeded can be downloaded");
  const v1::JobRecord& job = jobs.jobs(0).record();
  const Artifacts& artifacts = state_.artifacts();
  if (job.job().has_query() && !job.checkpoint().empty())
    return artifacts.checkpoint_folder() / job.checkpoint();
  for (const v1::StoredCheckpoint& checkpoint : {GetNewestCheckpoint(job), job.previous_checkpoint()}) {
    if (artifacts.IsCheckpointIntact(checkpoint)) return artifacts.checkpoint_folder() / checkpoint.name();
  }
  throw InputError("the checkpoint of job \"{}\" is damaged or missing on the coordinator",
                   job.job().spec().name());
}

v1::JobList Desk::FindJobs(const v1::Token& caller, const std::vector<std::string>& ids) {
  return state_.Inspect([&](Cluster& cluster) {
    v1::Selection selection;
    selection.set_with_events(true);
    for (const std::string& id : ids) {
      const v1::JobRecord* job = cluster.jobs().Find(id);
      if (job != nullptr && (job->owner() == caller.user() || caller.role() == kAdminRole))
        selection.add_jobs(id);
    }
    return selection.jobs().empty() ? v1::JobList() : Selected(cluster, caller, selection).List();
  });
}

v1::GroupList Desk::Workers() {
  return state_.Inspect([](Cluster& cluster) {
    v1::GroupList list;
    for (const auto& [id, group] : cluster.groups()) *list.add_groups() = Describe(group);
    return list;
  });
}

Desk::Census Desk::Count(const v1::Token& caller) {
  return state_.Inspect([&](Cluster& cluster) {
    Census census;
    for (const auto& [sequence, job] :
         caller.role() == kAdminRole ? cluster.jobs().all() : cluster.jobs().OwnedBy(caller.user())) {
      ++census.counts[job->state()];
      if (job->state() != v1::JOB_STATE_RUNNING) continue;
      v1::JobRecord& brief = census.running.emplace_back();
      brief.set_owner(job->owner());
      brief.mutable_job()->set_id(job->job().id());
      brief.mutable_job()->set_steps(job->job().steps());
      brief.mutable_job()->mutable_spec()->set_name(job->job().spec().name());
      *brief.mutable_progress() = job->progress();
    }
    return census;
  });
}

}  // namespace graft
