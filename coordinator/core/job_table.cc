#include "coordinator/core/job_table.h"

#include <algorithm>

#include "common/text.h"

namespace graft {
namespace {

template <typename Map>
auto* ValueAt(Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

const v1::JobRecord* NewestOf(const JobTable::BySequence* jobs) {
  return jobs == nullptr || jobs->empty() ? nullptr : jobs->rbegin()->second;
}

}  // namespace

std::string StateName(v1::JobState state) {
  return Lower(v1::JobState_Name(state).substr(std::string_view("JOB_STATE_").size()));
}

std::vector<const v1::Reference*> AdaptersOf(const v1::Job& job) {
  std::vector<const v1::Reference*> adapters(job.references().pointer_begin(),
                                             job.references().pointer_end());
  if (job.teacher().has_adapter()) adapters.push_back(&job.teacher().adapter());
  return adapters;
}

std::set<std::string> AwaitedJobs(const v1::JobRecord& record) {
  std::set<std::string> ids;
  if (!record.source_job().empty()) ids.insert(record.source_job());
  for (const v1::Reference* reference : AdaptersOf(record.job())) {
    if (reference->hash().empty() && !reference->inherited()) ids.insert(reference->job().id());
  }
  return ids;
}

v1::StoredCheckpoint MakeStoredCheckpoint(const std::string& name, const std::string& hash,
                                          const v1::Progress& progress) {
  v1::StoredCheckpoint checkpoint;
  checkpoint.set_name(name);
  checkpoint.set_hash(hash);
  *checkpoint.mutable_progress() = progress;
  return checkpoint;
}

v1::StoredCheckpoint GetNewestCheckpoint(const v1::JobRecord& record) {
  return MakeStoredCheckpoint(record.checkpoint(), record.checkpoint_hash(), record.saved());
}

std::vector<std::string> ListCheckpointNames(const v1::JobRecord& record) {
  std::vector<std::string> names = {record.checkpoint(), record.previous_checkpoint().name()};
  std::erase(names, "");
  return names;
}

v1::JobRecord& JobTable::Insert(v1::JobRecord record) {
  const std::string id = record.job().id();
  v1::JobRecord& stored = jobs_[id] = std::move(record);
  Owner& owner = owners_[stored.owner()];
  all_[stored.sequence()] = owner.jobs[stored.sequence()] =
      owner.named[stored.job().spec().name()][stored.sequence()] = &stored;
  if (stored.job().spec().has_sweep())
    owner.swept[stored.job().spec().sweep().name()][stored.sequence()] = &stored;
  for (const std::string& source : AwaitedJobs(stored)) dependents_.emplace(source, id);
  last_sequence_ = std::max(last_sequence_, stored.sequence());
  return stored;
}

void JobTable::Insert(const v1::Submission& submission) {
  const v1::Submission& stored = submissions_[submission.id()] = submission;
  Owner& owner = owners_[stored.owner()];
  if (!stored.only_queries()) owner.submissions[stored.sequence()] = &stored;
  if (!stored.key().empty()) owner.keyed[stored.key()] = &stored;
  for (const std::string& job : stored.job_ids()) submissions_of_job_.emplace(job, stored.id());
  last_sequence_ = std::max(last_sequence_, stored.sequence());
}

void JobTable::Erase(const v1::JobRecord& record) {
  const auto erased = jobs_.extract(record.job().id());  // Keeps `record` alive to the end.
  const std::string& id = erased.key();
  Owner& owner = owners_[record.owner()];
  all_.erase(record.sequence());
  owner.jobs.erase(record.sequence());
  owner.named[record.job().spec().name()].erase(record.sequence());
  owner.swept[record.job().spec().sweep().name()].erase(record.sequence());
  dependents_.erase(id);
  changes_.jobs.insert(id);
  changes_.obsolete_checkpoints.append_range(ListCheckpointNames(record));

  while (const auto link = submissions_of_job_.extract(id)) {
    const v1::Submission& submission = submissions_.at(link.mapped());
    if (std::ranges::any_of(submission.job_ids(),
                            [&](const std::string& job) { return jobs_.contains(job); }))
      continue;
    owner.submissions.erase(submission.sequence());
    owner.keyed.erase(submission.key());
    changes_.submissions.insert(link.mapped());
    submissions_.erase(link.mapped());
  }
}

v1::JobRecord* JobTable::Find(const std::string& id) { return ValueAt(jobs_, id); }
const v1::JobRecord* JobTable::Find(const std::string& id) const { return ValueAt(jobs_, id); }
const v1::Submission* JobTable::FindSubmission(const std::string& id) const {
  return ValueAt(submissions_, id);
}

const JobTable::Owner& JobTable::OwnerNamed(const std::string& owner) const {
  static const Owner kNobody;
  const Owner* found = ValueAt(owners_, owner);
  return found == nullptr ? kNobody : *found;
}

const JobTable::BySequence& JobTable::OwnedBy(const std::string& owner) const {
  return OwnerNamed(owner).jobs;
}

const v1::JobRecord* JobTable::NewestNamed(const std::string& owner, const std::string& name) const {
  return NewestOf(ValueAt(OwnerNamed(owner).named, name));
}

const v1::JobRecord* JobTable::NewestInSweep(const std::string& owner, const std::string& sweep_name) const {
  return NewestOf(ValueAt(OwnerNamed(owner).swept, sweep_name));
}

const v1::Submission& JobTable::SubmissionOf(const v1::JobRecord& record) const {
  const auto [first, end] = submissions_of_job_.equal_range(record.job().id());
  const auto sequence = [&](const auto& link) { return submissions_.at(link.second).sequence(); };
  return submissions_.at(std::ranges::max_element(first, end, {}, sequence)->second);
}

std::vector<v1::JobRecord*> JobTable::SweepOf(const v1::JobRecord& record) {
  std::vector<v1::JobRecord*> members;
  for (const std::string& id : SubmissionOf(record).job_ids()) {
    v1::JobRecord* job = Find(id);
    if (job != nullptr && job->job().spec().sweep().name() == record.job().spec().sweep().name())
      members.push_back(job);
  }
  return members;
}

const v1::Submission* JobTable::SubmissionWithKey(const std::string& owner, const std::string& key) const {
  const auto* found = ValueAt(OwnerNamed(owner).keyed, key);
  return found == nullptr ? nullptr : *found;
}

const v1::Submission* JobTable::LatestSubmission(const std::string& owner) const {
  const auto& submissions = OwnerNamed(owner).submissions;
  return submissions.empty() ? nullptr : submissions.rbegin()->second;
}

std::vector<v1::JobRecord*> JobTable::DependentsOf(const v1::JobRecord& record) {
  std::vector<v1::JobRecord*> found;
  for (auto [link, end] = dependents_.equal_range(record.job().id()); link != end; ++link) {
    if (v1::JobRecord* dependent = Find(link->second)) found.push_back(dependent);
  }
  return found;
}

void JobTable::Note(v1::JobRecord& record, double now, std::string text) {
  constexpr int kEventLimit = 100;
  if (record.events_size() >= kEventLimit) record.mutable_events()->DeleteSubrange(0, 1);
  v1::Event& event = *record.add_events();
  event.set_time(now);
  event.set_text(std::move(text));
  changes_.jobs.insert(record.job().id());
}

}  // namespace graft
