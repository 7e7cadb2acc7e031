#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "engine/training_job.h"

namespace graft {

// Trains many jobs on one frozen model, one packed pass at a time. Jobs may come and go between passes.
class Trainer {
 public:
  // The model, the jobs and the passes together stay within `memory_bytes` of the device.
  Trainer(Device& device, FrozenModel& model, size_t memory_bytes);
  Trainer(const Trainer&) = delete;
  ~Trainer() { DropWeightCache(); }

  struct Placement {
    bool is_paged;  // Whether the optimizer's moments must be in host memory.
    size_t device_bytes;
  };

  // Frees the memory that Add will need for `job`, its teacher included. Add calls it too. Throws
  // OutOfMemory.
  Placement MakeRoomFor(const v1::Job& job);
  // Throws, and harms no other job, if the job cannot start. Owners get equal shares of the device.
  TrainingJob& Add(const v1::Job& job, JobData data, const Checkpoint* start = nullptr,
                   const std::string& owner = "");
  void Remove(const std::string& id);
  // False also while a job with the same id is here.
  bool HasRoomFor(const v1::Job& job) const;
  // Leaves so much of its memory to the caller, until the next call.
  void SetAside(size_t bytes);
  bool empty() const { return tenants_.empty(); }

  // Runs the next chunks of the jobs that have had the fewest tokens, as many as fit the device's row budget,
  // so a small job never waits for a large one. Returns the jobs that took part: none if no job is active.
  // It ends the rounds of all but sharded jobs.
  std::vector<TrainingJob*> RunPass();

  int64_t rows_run() const { return rows_run_; }
  size_t used_bytes() const { return memory_bytes_ - FreeBytes() + executor_.buffer_bytes(); }

 private:
  struct Tenant {
    std::unique_ptr<TrainingJob> job;
    std::string owner;
    size_t bytes;
    int64_t rows_served;  // Times its owner's number of jobs.

    size_t pageable_bytes() const;
  };

  std::vector<Tenant*> ActiveByNeed();
  std::vector<Tenant*> ChooseTenants();
  void Run(const std::vector<Tenant*>& tenants, bool may_recompute);
  // Lowers the pass's row limit below `row_count`, or frees memory. Returns false if nothing is left to try.
  bool RecoverFromOutOfMemory(int row_count, bool can_shrink);
  void CacheWeightsIfMemoryAllows();
  bool DropWeightCache();
  void ResetLimits();
  size_t FreeBytes() const;
  bool PageOutOne();
  int64_t JobsOf(const std::string& owner) const;

  FrozenModel& model_;
  Executor executor_;
  size_t memory_bytes_;
  size_t aside_bytes_ = 0;
  size_t cache_bytes_ = 0;
  // Running out of memory lowers both, until a job leaves or memory is no longer set aside.
  int pass_row_limit_;
  bool may_cache_weights_ = true;
  int chunk_row_limit_ = 0;  // Of the jobs that ChooseTenants last chose.
  int64_t rows_run_ = 0;
  std::map<std::string, Tenant> tenants_;
};

}  // namespace graft
