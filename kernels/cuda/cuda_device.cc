#include "kernels/cuda/cuda_device.h"

#include <algorithm>

#include "common/text.h"

namespace graft {

Buffer CudaDevice::AllocateZeroed(size_t bytes, cuda::Memory kind) {
  bytes = std::max<size_t>(bytes, 1);
  std::byte* memory = runtime_->Allocate(bytes, kind);
  if (memory == nullptr) {
    throw OutOfMemory("{} has no room for {} more",
                      kind == cuda::Memory::kDevice ? name() : "pinned host memory", ByteSize(bytes));
  }
  Buffer buffer(memory, [this, kind](std::byte* start) { Free(start, kind); });
  runtime_->Zero(memory, bytes);
  return buffer;
}

// OutOfMemory promises that nothing has changed, and half a pass has changed gradients.
Buffer CudaDevice::AllocateWithinOp(size_t bytes, cuda::Memory kind) {
  try {
    return AllocateZeroed(bytes, kind);
  } catch (const OutOfMemory& error) {
    throw DeviceFailure("{}. Is another program using it?", error.what());
  }
}

void CudaDevice::Free(std::byte* memory, cuda::Memory kind) noexcept {
  try {
    Flush();
  } catch (...) {
    failure_ = std::current_exception();
  }
  runtime_->Free(memory, kind);
}

void CudaDevice::Queue(std::function<void(cuda::Runtime&)> work) {
  constexpr size_t kBatch = 48;
  held_.push_back(std::move(work));
  if (held_.size() == kBatch) Flush();
}

void CudaDevice::Flush() {
  if (failure_) std::rethrow_exception(failure_);
  if (held_.empty()) return;
  const auto batch = std::exchange(held_, {});
  for (StagingBlock& block : staging_) {
    const size_t first = std::exchange(block.sent, block.used);
    if (first < block.used)
      runtime_->Copy(block.host.get() + first, block.used - first, block.device.get() + first);
  }
  for (const auto& work : batch) work(*runtime_);
}

void CudaDevice::Upload(const void* host, size_t bytes, void* to) { Download(host, bytes, to); }

void CudaDevice::Download(const void* from, size_t bytes, void* host) {
  Flush();
  if (bytes > 0) runtime_->Copy(from, bytes, host);
  runtime_->Synchronize();
  for (StagingBlock& block : staging_) block.used = block.sent = 0;
  attention_plans_.clear();
}

cuda::StagedAttentionPlan CudaDevice::StageAttentionPlan(cuda::AttentionPlanKey key) {
  for (const auto& [staged_key, staged_plan] : attention_plans_) {
    if (staged_key == key) return staged_plan;
  }
  const cuda::AttentionPlan plan = cuda::PlanAttention(key);
  const cuda::StagedAttentionPlan staged{Stage<cuda::AttentionTask>(plan.tasks),
                                         Stage<cuda::TokenRun>(plan.partners), Stage<Range>(plan.block_tasks),
                                         static_cast<int>(plan.block_tasks.size())};
  return attention_plans_.emplace_back(std::move(key), staged).second;
}

const std::byte* CudaDevice::StageBytes(std::span<const std::byte> table) {
  constexpr size_t kBlockBytes = 4 << 20;
  const size_t bytes = RoundUp<size_t>(table.size(), 256);
  auto block = std::ranges::find_if(
      staging_, [&](const StagingBlock& old) { return old.used + bytes <= old.capacity; });
  if (block == staging_.end()) {
    const size_t capacity = std::max(kBlockBytes, bytes);
    block = staging_.insert(block, {AllocateWithinOp(capacity, cuda::Memory::kPinnedHost),
                                    AllocateWithinOp(capacity, cuda::Memory::kDevice), capacity});
    runtime_->Synchronize();  // Or the zeroing would land on top of the table.
  }
  const size_t offset = std::exchange(block->used, block->used + bytes);
  std::ranges::copy(table, block->host.get() + offset);
  return block->device.get() + offset;
}

std::byte* CudaDevice::ScratchBytes(size_t bytes) {
  if (bytes > scratch_bytes_) {
    scratch_.reset();
    scratch_bytes_ = 0;
    scratch_ = AllocateWithinOp(bytes, cuda::Memory::kDevice);
    scratch_bytes_ = bytes;
  }
  return scratch_.get();
}

}  // namespace graft
