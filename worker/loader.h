#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base_tensors.h"
#include "engine/training_job.h"
#include "graft/v1/worker.grpc.pb.h"
#include "rpc/connection.h"
#include "worker/activity.h"
#include "worker/background.h"
#include "worker/spool.h"

namespace graft {

// The bases that a worker's operator allows.
struct BasePolicy {
  std::vector<std::shared_ptr<const StoredBase>> only;  // If any, no others.
  std::vector<Path> folders;                            // Otherwise those on the hub and inside these.
};

// All that an attempt needs before it can start.
struct LoadedJob {
  v1::Job job;
  std::shared_ptr<const StoredBase> base, teacher_base;
  JobData data;
  std::optional<Checkpoint> start;
  std::map<std::string, std::shared_ptr<const Spool>> files;  // A query's.
};

// Fetches jobs, their shards and their bases on its own thread and connection, while other jobs train.
class Loader {
 public:
  Loader(const ConnectionFile& file, BasePolicy policy, Activity& activity);

  // Waits out an absent coordinator. Any other failure comes back through the future.
  std::future<LoadedJob> Load(const v1::Attempt& attempt, int rank, int ranks);

 private:
  LoadedJob Fetch(const v1::Attempt& attempt, int rank, int ranks);
  // Both are empty if the call gives nothing.
  std::shared_ptr<const Spool> FetchFile(const auto& call, const auto& request);
  std::optional<Checkpoint> FetchCheckpoint(const auto& call, const auto& request);
  void FetchAdapters(const v1::Attempt& attempt, LoadedJob& loaded);
  void FetchQueryFiles(const v1::Attempt& attempt, LoadedJob& loaded);
  v1::Shard FetchShard(const v1::ShardRequest& request);
  std::shared_ptr<const StoredBase> OpenBase(const v1::Base& base);

  Connection connection_;
  v1::Workers::Stub stub_;
  BasePolicy policy_;
  std::vector<std::shared_ptr<const StoredBase>> open_bases_;
  Activity& activity_;
  Background background_;
};

}  // namespace graft
