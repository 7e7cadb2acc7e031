#include "engine/trainer.h"

#include <algorithm>

#include "common/text.h"
#include "engine/memory_needs.h"

namespace graft {
namespace {

int NextRows(TrainingJob& job) {
  int rows = 0;
  for (const Chunk& chunk : job.round().NextChunks()) rows += chunk.count();
  return rows;
}

}  // namespace

Trainer::Trainer(Device& device, FrozenModel& model, size_t memory_bytes)
    : model_(model),
      executor_(device, model),
      memory_bytes_(memory_bytes),
      pass_row_limit_(device.row_limits().pass) {}

size_t Trainer::FreeBytes() const {
  size_t used = executor_.model().bytes() + aside_bytes_ + cache_bytes_;
  for (const auto& [id, tenant] : tenants_) used += tenant.bytes;
  return memory_bytes_ - std::min(used, memory_bytes_);
}

void Trainer::SetAside(size_t bytes) {
  aside_bytes_ = bytes;
  if (FreeBytes() < executor_.buffer_bytes()) DropWeightCache();
  if (bytes == 0) ResetLimits();
  executor_.SetMemoryLimit(FreeBytes());
}

Trainer::Placement Trainer::MakeRoomFor(const v1::Job& job) {
  const auto count_bytes = [&](bool paged) {
    return JobStateBytes(job, model_.spec(), executor_.device().compute_type(), paged);
  };
  const size_t resident_bytes = count_bytes(/*paged=*/false);
  if (resident_bytes > FreeBytes()) DropWeightCache();
  const bool paged = resident_bytes > FreeBytes();
  const size_t bytes = paged ? count_bytes(paged) : resident_bytes;
  while (bytes > FreeBytes()) {
    if (!PageOutOne())
      throw OutOfMemory("the job's state needs {} of memory, and {} is left", ByteSize(bytes),
                        ByteSize(FreeBytes()));
  }
  executor_.SetMemoryLimit(FreeBytes() - bytes);
  return {paged, bytes};
}

TrainingJob& Trainer::Add(const v1::Job& job, JobData data, const Checkpoint* start,
                          const std::string& owner) {
  Device& device = executor_.device();
  const auto [paged, bytes] = MakeRoomFor(job);
  // A newcomer starts level with the others, or it would have the device to itself until it caught up.
  const std::vector<Tenant*> active = ActiveByNeed();
  Tenant tenant{std::make_unique<TrainingJob>(device, model_, job, std::move(data), start, paged), owner,
                bytes, active.empty() ? 0 : active[0]->rows_served};
  return *tenants_.insert_or_assign(job.id(), std::move(tenant)).first->second.job;
}

int64_t Trainer::JobsOf(const std::string& owner) const {
  return std::ranges::count_if(tenants_, [&](const auto& entry) { return entry.second.owner == owner; });
}

bool Trainer::HasRoomFor(const v1::Job& job) const {
  size_t room = FreeBytes() + cache_bytes_;
  for (const auto& [id, tenant] : tenants_) room += tenant.pageable_bytes();
  return !tenants_.contains(job.id()) &&
         JobStateBytes(job, executor_.model().spec(), executor_.device().compute_type(), true) <= room;
}

size_t Trainer::Tenant::pageable_bytes() const {
  return job->optimizer().paged() ? 0 : Optimizer::PageableBytes(job->adapter().spec());
}

bool Trainer::PageOutOne() {
  for (auto& [id, tenant] : tenants_) {
    const size_t freed = tenant.pageable_bytes();
    if (freed == 0) continue;
    try {
      tenant.job->optimizer().PageOut();
    } catch (const OutOfMemory&) {
      return false;  // The host is short too.
    }
    tenant.bytes -= freed;
    return true;
  }
  return false;
}

void Trainer::Remove(const std::string& id) {
  tenants_.erase(id);
  ResetLimits();
}

void Trainer::ResetLimits() {
  pass_row_limit_ = executor_.device().row_limits().pass;
  may_cache_weights_ = true;
}

// The cache saves a few percent, so it only takes memory that no pass has needed, and only a fifth of the
// whole.
void Trainer::CacheWeightsIfMemoryAllows() {
  if (!may_cache_weights_ || model_.has_cache() || !executor_.device().row_limits().dequantizes_to_memory)
    return;
  const size_t bytes = model_.CountCacheBytes();
  if (bytes == 0 || bytes > memory_bytes_ / 5 || bytes + executor_.buffer_bytes() > FreeBytes()) return;
  try {
    model_.BuildCache();
    cache_bytes_ = bytes;
  } catch (const OutOfMemory&) {
    may_cache_weights_ = false;  // Another program has taken the memory.
  }
}

bool Trainer::DropWeightCache() {
  if (std::exchange(cache_bytes_, 0) == 0) return false;
  model_.DropCache();
  may_cache_weights_ = false;
  return true;
}

std::vector<Trainer::Tenant*> Trainer::ActiveByNeed() {
  std::vector<Tenant*> active;
  for (auto& [id, tenant] : tenants_) {
    if (tenant.job->active()) active.push_back(&tenant);
  }
  std::ranges::stable_sort(active, {}, &Tenant::rows_served);
  return active;
}

std::vector<Trainer::Tenant*> Trainer::ChooseTenants() {
  std::vector<Tenant*> chosen;
  int rows = 0;
  const std::vector<Tenant*> active = ActiveByNeed();
  const RowLimits limits = executor_.device().row_limits();
  const int share =
      limits.grows_chunks && !active.empty() ? pass_row_limit_ / static_cast<int>(active.size()) : 0;
  chunk_row_limit_ = std::max(limits.chunk, share);
  for (Tenant* tenant : active) {
    tenant->job->round().SetRowLimit(chunk_row_limit_);
    if (!chosen.empty() && tenant->job->round().trains() != chosen[0]->job->round().trains()) continue;
    const int more = NextRows(*tenant->job);
    if (!chosen.empty() && rows + more > pass_row_limit_) continue;
    chosen.push_back(tenant);
    rows += more;
  }
  return chosen;
}

void Trainer::Run(const std::vector<Tenant*>& tenants, bool may_recompute) {
  Batch batch;
  for (const Tenant* tenant : tenants) tenant->job->round().AddTo(batch);
  const std::vector<float> result =
      tenants[0]->job->round().trains() ? executor_.Train(batch, may_recompute) : executor_.Evaluate(batch);
  for (Tenant* tenant : tenants) {
    tenant->rows_served += NextRows(*tenant->job) * JobsOf(tenant->owner);
    tenant->job->round().Absorb(batch, result);
  }
  rows_run_ += batch.count();
  // All the updates are started before any is waited for.
  std::vector<TrainingJob*> complete;
  for (const Tenant* tenant : tenants) {
    if (!tenant->job->active() && !tenant->job->sharded()) complete.push_back(tenant->job.get());
  }
  for (TrainingJob* job : complete) job->Update(job->round().tally());
  for (TrainingJob* job : complete) job->Conclude();
}

bool Trainer::RecoverFromOutOfMemory(int row_count, bool can_shrink) {
  if (DropWeightCache()) return true;
  if (!can_shrink) return PageOutOne();
  pass_row_limit_ = std::min(pass_row_limit_, row_count) * 3 / 4;
  return true;
}

std::vector<TrainingJob*> Trainer::RunPass() {
  const RowLimits limits = executor_.device().row_limits();
  std::vector<Tenant*> tenants = ChooseTenants();
  // When memory is short the weight cache goes first, then the pass shrinks, then its activations are
  // recomputed, then optimizers are paged.
  for (; !tenants.empty(); tenants = ChooseTenants()) {
    int row_count = 0;
    for (const Tenant* tenant : tenants) row_count += NextRows(*tenant->job);
    const bool can_shrink = tenants.size() > 1 || chunk_row_limit_ > limits.chunk;
    // A smaller pass than this would lose more time than recomputing does.
    const bool is_small = row_count <= limits.pass / 16;
    try {
      executor_.SetMemoryLimit(FreeBytes());
      Run(tenants, /*may_recompute=*/cache_bytes_ == 0 && (!can_shrink || is_small));
      CacheWeightsIfMemoryAllows();
      break;
    } catch (const OutOfMemory& error) {
      if (RecoverFromOutOfMemory(row_count, can_shrink)) continue;
      tenants[0]->job->Fail(
          fmt::format("{}. Lower data.max_length, or use a worker with more memory.", error.what()));
      break;
    }
  }
  std::vector<TrainingJob*> jobs(tenants.size());
  std::ranges::transform(tenants, jobs.begin(), [](const Tenant* tenant) { return tenant->job.get(); });
  return jobs;
}

}  // namespace graft
