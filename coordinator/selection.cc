#include "coordinator/selection.h"

#include <ranges>

#include "coordinator/core/sweeps.h"
#include "coordinator/tokens.h"
#include "job_file/parse.h"

namespace graft {

Selected::Selected(Cluster& cluster, const v1::Token& caller, const v1::Selection& selection)
    : cluster_(cluster), table_(cluster.jobs()), caller_(caller), selection_(selection) {
  if (selection.jobs_size() > kSubmissionJobLimit)
    throw InputError("name at most {} jobs at once", kSubmissionJobLimit);
  if (selection.all_users() && caller.role() != kAdminRole)
    throw InputError("only the administrator sees all users' jobs");
  if (!selection.jobs().empty()) {
    for (const std::string& word : selection.jobs()) AddNamed(word);
  } else if (selection.latest_submission()) {
    const v1::Submission* latest = table_.LatestSubmission(caller.user());
    if (latest == nullptr) throw InputError("you have submitted nothing yet");
    AddNamed(latest->id());
  } else {
    AddNewest();
  }
  if (selection.best()) KeepWinners();
}

bool Selected::Visible(const auto* item) const {
  return item != nullptr && (item->owner() == caller_.user() || caller_.role() == kAdminRole);
}

void Selected::Add(const v1::JobRecord* job) {
  if (job != nullptr && seen_.insert(job).second) jobs_.push_back(job);
}

void Selected::AddNamed(const std::string& word) {
  const v1::JobRecord* named = table_.NewestNamed(caller_.user(), word);
  const v1::JobRecord* swept = table_.NewestInSweep(caller_.user(), word);
  if (const v1::JobRecord* job = table_.Find(word); Visible(job)) {
    Add(job);
  } else if (const v1::Submission* submission = table_.FindSubmission(word); Visible(submission)) {
    for (const std::string& id : submission->job_ids()) Add(table_.Find(id));
  } else if (swept != nullptr && (named == nullptr || named->sequence() < swept->sequence())) {
    for (const v1::JobRecord* member : table_.SweepOf(*swept)) Add(member);
  } else if (named != nullptr) {
    Add(named);
  } else {
    throw InputError("you have no job or submission \"{:.120}\". graft status lists your jobs.", word);
  }
}

void Selected::AddNewest() {
  constexpr int64_t kListedJobLimit = 200;
  const JobTable::BySequence& all = selection_.all_users() ? table_.all() : table_.OwnedBy(caller_.user());
  const bool filters = !selection_.containing().empty() || selection_.state() != v1::JOB_STATE_UNSPECIFIED;
  const int64_t skip = std::clamp<int64_t>(selection_.skip(), 0, std::ssize(all));
  int64_t matches = 0;
  for (const auto& [sequence, job] : std::views::reverse(all)) {
    if (!filters && matches == skip + kListedJobLimit) {
      matches = std::ssize(all);
      break;
    }
    if (!job->job().spec().name().contains(selection_.containing())) continue;
    if (selection_.state() != v1::JOB_STATE_UNSPECIFIED && job->state() != selection_.state()) continue;
    ++matches;
    if (matches > skip && matches <= skip + kListedJobLimit) Add(job);
  }
  omitted_ = std::max<int64_t>(0, matches - skip - kListedJobLimit);
  std::ranges::reverse(jobs_);
}

void Selected::KeepWinners() {
  std::set<std::pair<std::string, std::string>> sweeps;
  for (const v1::JobRecord* job : std::exchange(jobs_, {})) {
    if (!job->job().spec().has_sweep()) {
      jobs_.push_back(job);
      continue;
    }
    const std::string& name = job->job().spec().sweep().name();
    if (!sweeps.emplace(table_.SubmissionOf(*job).id(), name).second) continue;
    const std::vector<v1::JobRecord*> members = table_.SweepOf(*job);
    if (!std::ranges::all_of(members, [](const v1::JobRecord* member) { return HasEnded(*member); }))
      throw InputError(
          "the sweep \"{}\" has no winner until all its jobs have ended. Wait for them, or cancel the rest.",
          name);
    const std::vector<const v1::JobRecord*> ranked = Ranked(members);
    if (ranked.empty())
      throw InputError("the sweep \"{}\" has no winner: none of its jobs has succeeded with held-out data",
                       name);
    jobs_.push_back(ranked[0]);
  }
}

const v1::Standing& Selected::StandingOf(const v1::JobRecord& job) {
  if (standings_.contains(&job)) return standings_[&job];
  const std::vector<v1::JobRecord*> members = table_.SweepOf(job);
  v1::Standing unplaced;
  unplaced.set_submission(table_.SubmissionOf(job).id());
  unplaced.set_size(static_cast<int>(members.size()));
  for (const v1::JobRecord* member : members) standings_[member] = unplaced;
  int place = 0;
  for (const v1::JobRecord* member : Ranked(members)) standings_[member].set_place(++place);
  return standings_[&job];
}

v1::JobList Selected::List() {
  v1::JobList list;
  list.set_omitted(omitted_);
  for (const v1::JobRecord* job : jobs_) {
    v1::JobStatus& status = *list.add_jobs();
    *status.mutable_record() = *job;
    if (!selection_.with_events()) status.mutable_record()->clear_events();
    status.set_waiting(cluster_.WhyWaiting(*job));
    if (job->job().spec().has_sweep()) *status.mutable_standing() = StandingOf(*job);
  }
  return list;
}

}  // namespace graft
