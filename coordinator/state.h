#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>

#include "coordinator/artifacts.h"
#include "coordinator/core/cluster.h"
#include "coordinator/database.h"

namespace graft {

// A state folder, and the Cluster that it keeps. Any thread may call it.
class State {
 public:
  // Throws InputError if another coordinator has the folder.
  State(const Path& folder, ClusterOptions options);

  const Artifacts& artifacts() const { return artifacts_; }

  // Calls action(cluster, now), and returns its result once its changes are on disk. If they cannot be
  // written, this throws and the next call tries again, so nobody is told of what a crash could undo.
  template <typename Action>
  auto Transact(Action action) {
    const std::scoped_lock lock(mutex_);
    if constexpr (std::is_void_v<decltype(action(*cluster_, 0.0))>) {
      action(*cluster_, AdvanceClock());
      Persist();
    } else {
      auto result = action(*cluster_, AdvanceClock());
      Persist();
      return result;
    }
  }

  // Like Transact, for a user's request: if its changes cannot be written, they are undone.
  template <typename Action>
  auto TransactOrRollBack(Action action) {
    const std::scoped_lock lock(mutex_);
    Persist();  // Earlier changes are not this request's to undo.
    auto result = action(*cluster_, AdvanceClock());
    PersistOrRollBack();
    return result;
  }

  // Returns action(cluster), which must change nothing. It writes nothing, so it works on a full disk.
  template <typename Action>
  auto Inspect(Action action) {
    const std::scoped_lock lock(mutex_);
    return action(*cluster_);
  }

  template <typename Action>
  auto WithDatabase(Action action) {
    const std::scoped_lock lock(mutex_);
    return action(database_);
  }

  // The job's newest intact checkpoint, or std::nullopt if it has none. Damaged ones are discarded, as by
  // Cluster::DiscardCheckpoint.
  std::optional<Path> FindIntactCheckpoint(const std::string& job_id);

  // Fills `directory`, which must be on the same file system, with a consistent copy of the state.
  void WriteSnapshot(const Path& directory);

  // A reserve file holds the space that a deletion needs on a full disk. Neither call throws.
  void ReserveDiskSpace() const;
  void ReleaseDiskSpace() const;

  // Removes the files that no job needs; docs/cluster.md gives the rule.
  void Sweep(double temporary_age_seconds);

 private:
  double Now() const;
  // Returns the time. A long gap since the last call was a pause of this process, which no lease counts.
  double AdvanceClock();
  void LoadCluster();
  void RemoveCheckpoints(const std::vector<std::string>& names) const;
  void Persist();
  void PersistOrRollBack();

  FileLock lock_;
  Path reserve_file_;
  ClusterOptions options_;
  double clock_offset_;  // Makes the steady clock read as Unix time.
  double last_transaction_at_ = 0;
  std::mutex mutex_;
  Database database_;
  Artifacts artifacts_;
  std::unique_ptr<Cluster> cluster_;
};

// The hashes of the blobs that the job reads.
std::set<std::string> ListBlobHashes(const v1::Job& job);

}  // namespace graft
