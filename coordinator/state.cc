#include "coordinator/state.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

namespace graft {
namespace {

Path LockPath(const Path& folder) {
  // It holds every user's data and the key.
  if (create_directories(folder) || is_empty(folder)) permissions(folder, std::filesystem::perms::owner_all);
  return folder / "lock";
}

Path DatabasePath(const Path& folder, const FileLock& lock) {
  if (!lock.held())
    throw InputError("another graft is using {}. Stop it, or use another folder.", folder.string());
  Path path = folder / kDatabaseFile;
  if (!exists(path)) WriteFile(path, "", 0600);
  return path;
}

// Stored files never change, so a hard link is a copy. A file that no longer exists is skipped.
void LinkIfExists(const Path& source, const Path& destination) {
  create_directories(destination.parent_path());
  std::error_code error;
  create_hard_link(source, destination, error);
  if (error && exists(source)) copy_file(source, destination);  // Some file systems have no hard links.
}

}  // namespace

std::set<std::string> ListBlobHashes(const v1::Job& job) {
  std::set<std::string> hashes = {job.examples_hash(), job.eval_examples_hash(), job.source_hash()};
  for (const v1::Reference* reference : AdaptersOf(job)) hashes.insert(reference->hash());
  for (const auto& [name, hash] : job.query().files()) hashes.insert(hash);
  hashes.erase("");
  return hashes;
}

State::State(const Path& folder, ClusterOptions options)
    : lock_(LockPath(folder)),
      reserve_file_(folder / "reserve"),
      options_(options),
      clock_offset_(UnixSeconds() - SteadySeconds()),
      database_(DatabasePath(folder, lock_)),
      artifacts_(folder) {
  RemoveCheckpoints(database_.LoadObsoleteCheckpoints());
  LoadCluster();
}

double State::Now() const { return SteadySeconds() + clock_offset_; }

double State::AdvanceClock() {
  constexpr double kMinPauseSeconds = 0.25;  // Several ticks.
  const double now = Now();
  const double gap_seconds = now - std::exchange(last_transaction_at_, now);
  if (gap_seconds > kMinPauseSeconds) cluster_->ExtendDeadlines(gap_seconds, now);
  return now;
}

void State::LoadCluster() {
  last_transaction_at_ = Now();
  cluster_ = std::make_unique<Cluster>(options_, database_.LoadJobs(), database_.LoadSubmissions(),
                                       last_transaction_at_);
}

void State::RemoveCheckpoints(const std::vector<std::string>& names) const {
  std::error_code ignored;  // The next start removes what is left.
  for (const std::string& name : names) remove(artifacts_.checkpoint_folder() / name, ignored);
}

void State::Persist() {
  Changes& changes = cluster_->jobs().changes();
  if (!changes.jobs.empty() || !changes.submissions.empty()) database_.Save(cluster_->jobs(), changes);
  RemoveCheckpoints(changes.obsolete_checkpoints);
  changes = {};
}

// To the workers a rollback looks like a restart of the coordinator.
void State::PersistOrRollBack() {
  try {
    Persist();
  } catch (const Error&) {
    LoadCluster();
    throw;
  }
}

std::optional<Path> State::FindIntactCheckpoint(const std::string& job_id) {
  while (true) {
    const v1::StoredCheckpoint newest = Inspect([&](Cluster& cluster) {
      const v1::JobRecord* job = cluster.jobs().Find(job_id);
      return job == nullptr ? v1::StoredCheckpoint() : GetNewestCheckpoint(*job);
    });
    if (newest.name().empty()) return std::nullopt;
    if (artifacts_.IsCheckpointIntact(newest)) return artifacts_.checkpoint_folder() / newest.name();
    Transact([&](Cluster& cluster, double now) {
      v1::JobRecord* job = cluster.jobs().Find(job_id);
      if (job == nullptr || job->checkpoint() != newest.name()) return;  // It changed during the check.
      artifacts_.QuarantineCheckpoint(newest.name());
      cluster.DiscardCheckpoint(*job, now);
    });
  }
}

void State::WriteSnapshot(const Path& directory) {
  create_directories(directory);
  std::set<Path> blobs;
  {
    const std::scoped_lock lock(mutex_);
    Persist();
    database_.WriteSnapshot(directory / kDatabaseFile);
    for (const auto& [sequence, job] : cluster_->jobs().all()) {
      for (const std::string& name : ListCheckpointNames(*job))
        LinkIfExists(artifacts_.checkpoint_folder() / name, directory / "checkpoints" / name);
      if (job->state() == v1::JOB_STATE_SUCCEEDED) continue;
      for (const std::string& hash : ListBlobHashes(job->job())) blobs.insert(Path(job->owner()) / hash);
    }
  }
  for (const Path& blob : blobs) LinkIfExists(artifacts_.blob_directory() / blob, directory / "blobs" / blob);
}

void State::ReserveDiskSpace() const {
  constexpr size_t kReserveBytes = 1 << 20;
  try {
    if (!exists(reserve_file_)) WriteFile(reserve_file_, std::string(kReserveBytes, '\0'));
  } catch (const std::exception& error) {
    LogWarning("cannot reserve disk space for deletions: {}", error.what());
  }
}

void State::ReleaseDiskSpace() const {
  std::error_code ignored;
  remove(reserve_file_, ignored);
}

void State::Sweep(double temporary_age_seconds) {
  const std::set<Path> in_use = Inspect([&](Cluster& cluster) {
    std::set<Path> paths;
    for (const auto& [sequence, job] : cluster.jobs().all()) {
      // A failed or cancelled training job can be resumed.
      if (job->job().has_query() ? HasEnded(*job) : job->state() == v1::JOB_STATE_SUCCEEDED) continue;
      for (const std::string& hash : ListBlobHashes(job->job()))
        paths.insert(artifacts_.BlobPath(job->owner(), hash));
    }
    return paths;
  });
  artifacts_.Sweep(in_use, temporary_age_seconds);
}

}  // namespace graft
