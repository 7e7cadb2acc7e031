#include "coordinator/recovery.h"

#include <algorithm>
#include <tuple>

#include "checkpoints/checkpoint.h"
#include "coordinator/planner.h"
#include "coordinator/tokens.h"
#include "datasets/stored_examples.h"

namespace graft {
namespace {

struct UnlistedCheckpoint {
  v1::StoredCheckpoint file;
  v1::Job job;
  std::string base_config;
  bool is_final = false;  // It is the job's result.
};

bool IsFinalCheckpoint(const Checkpoint& checkpoint) {
  if (checkpoint.progress.step() < checkpoint.job.steps() && !checkpoint.progress.stopped_early())
    return false;
  const bool awaits_evaluation = !checkpoint.job.eval_examples_hash().empty() &&
                                 !checkpoint.metrics.empty() &&
                                 std::isnan(checkpoint.metrics.back().eval_loss);
  return !awaits_evaluation;
}

std::set<std::string> ListUnlistedNames(State& state) {
  std::set<std::string> names = state.artifacts().ListCheckpoints();
  state.Inspect([&](Cluster& cluster) {
    for (const auto& [sequence, job] : cluster.jobs().all()) {
      for (const std::string& name : ListCheckpointNames(*job)) names.erase(name);
    }
  });
  return names;
}

// Sorted by the jobs' start times, so a job follows those that it starts from, and then by progress.
std::vector<UnlistedCheckpoint> ReadUnlistedCheckpoints(State& state) {
  std::vector<UnlistedCheckpoint> checkpoints;
  for (const std::string& name : ListUnlistedNames(state)) {
    const Path path = state.artifacts().checkpoint_folder() / name;
    try {
      const Checkpoint checkpoint = ReadCheckpoint(path);
      checkpoints.push_back({.file = MakeStoredCheckpoint(name, HashFile(path), checkpoint.progress),
                             .job = checkpoint.job,
                             .base_config = checkpoint.base_config,
                             .is_final = IsFinalCheckpoint(checkpoint)});
    } catch (const InputError&) {
      state.artifacts().QuarantineCheckpoint(name);
    }
  }
  std::ranges::sort(checkpoints, {}, [](const UnlistedCheckpoint& checkpoint) {
    const v1::Progress& progress = checkpoint.file.progress();
    return std::tuple(progress.started_at(), progress.step(), checkpoint.is_final);
  });
  return checkpoints;
}

bool HasJob(State& state, const std::string& job_id) {
  return state.Inspect([&](Cluster& cluster) { return cluster.jobs().Find(job_id) != nullptr; });
}

void AdoptOrRemove(State& state, const UnlistedCheckpoint& checkpoint) {
  const bool has_intact_checkpoint = state.FindIntactCheckpoint(checkpoint.job.id()).has_value();
  state.Transact([&](Cluster& cluster, double now) {
    v1::JobRecord& job = *cluster.jobs().Find(checkpoint.job.id());
    const bool is_later = checkpoint.is_final || checkpoint.file.progress().step() > job.saved().step();
    if (!has_intact_checkpoint || (is_later && job.state() != v1::JOB_STATE_SUCCEEDED)) {
      cluster.AdoptCheckpoint(job, checkpoint.file, checkpoint.is_final, now);
    } else {
      cluster.jobs().changes().obsolete_checkpoints.push_back(checkpoint.file.name());
    }
  });
}

// Adds the examples in the blob `hash` to `lengths`. Returns false if the blob is missing or damaged.
bool AppendExampleLengths(const Artifacts& artifacts, const std::string& hash, std::vector<int>& lengths) {
  if (hash.empty() || !artifacts.Touch(kAdminRole, hash)) return false;
  const InputFile file(artifacts.BlobPath(kAdminRole, hash));
  const v1::Shard outline = ReadOutline(file, /*rank=*/0, /*ranks=*/1);
  lengths.append_range(outline.lengths());
  return true;
}

// Without its examples a job is planned as one example of the full context, which bounds its memory.
DataSummary SummarizeStoredExamples(const Artifacts& artifacts, const v1::Job& job, const ModelSpec& model) {
  std::vector<int> lengths;
  if (!AppendExampleLengths(artifacts, job.examples_hash(), lengths)) lengths = {model.context};
  DataSummary data{.eval_hash = job.eval_examples_hash(),
                   .examples = static_cast<int>(lengths.size()),
                   .tokens = std::ranges::fold_left(lengths, int64_t{0}, std::plus())};
  AppendExampleLengths(artifacts, job.eval_examples_hash(), lengths);
  data.longest = std::min(std::ranges::max(lengths), model.context);
  return data;
}

v1::JobRecord BuildJobRecord(const Artifacts& artifacts, const UnlistedCheckpoint& checkpoint) {
  v1::JobRecord record;
  *record.mutable_job() = checkpoint.job;
  *record.mutable_saved() = checkpoint.file.progress();
  for (const std::string& hash : ListBlobHashes(checkpoint.job)) artifacts.ShareBlob(kAdminRole, hash);
  const ModelSpec model = ParseModelSpec(checkpoint.base_config);
  PlanResources(record, model, SummarizeStoredExamples(artifacts, checkpoint.job, model));
  return record;
}

void SubmitPaused(Cluster& cluster, v1::JobRecord record, double now) {
  const v1::Job& job = record.job();
  const v1::JobRecord* source = cluster.jobs().NewestNamed(kAdminRole, StartName(job.spec()));
  if (source != nullptr && job.source_hash().empty()) record.set_source_job(source->job().id());
  const std::string job_id = job.id();
  v1::Submission submission;
  submission.set_id("recovered-" + job_id);
  submission.set_owner(kAdminRole);
  submission.add_job_ids(job_id);
  cluster.Submit(submission, {std::move(record)}, now);
  cluster.Control({job_id}, v1::ControlRequest::ACTION_PAUSE, now);
}

}  // namespace

void ReconcileCheckpoints(State& state) {
  const std::vector<UnlistedCheckpoint> checkpoints = ReadUnlistedCheckpoints(state);
  for (const UnlistedCheckpoint& checkpoint : checkpoints) {
    if (HasJob(state, checkpoint.job.id())) continue;
    const Path directory = state.artifacts().checkpoint_folder().parent_path();
    throw InputError(
        "{} has no record of job \"{}\", whose checkpoint is checkpoints/{}. The database or its write-ahead "
        "log was lost. Restore a backup, or rebuild the records with: graft recover --state {}",
        (directory / kDatabaseFile).string(), checkpoint.job.spec().name(), checkpoint.file.name(),
        directory.string());
  }
  for (const UnlistedCheckpoint& checkpoint : checkpoints) AdoptOrRemove(state, checkpoint);
}

std::vector<std::string> RebuildJobRecords(State& state) {
  std::vector<std::string> job_ids;
  for (const UnlistedCheckpoint& checkpoint : ReadUnlistedCheckpoints(state)) {
    if (!HasJob(state, checkpoint.job.id())) {
      const v1::JobRecord record =
          At(checkpoint.file.name(), [&] { return BuildJobRecord(state.artifacts(), checkpoint); });
      state.Transact([&](Cluster& cluster, double now) { SubmitPaused(cluster, record, now); });
      job_ids.push_back(checkpoint.job.id());
    }
    AdoptOrRemove(state, checkpoint);
  }
  return job_ids;
}

}  // namespace graft
