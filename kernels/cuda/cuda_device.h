#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/runtime.h"
#include "kernels/device.h"

namespace graft {

// An NVIDIA GPU, Ampere or later, computing in bf16. Run only queues work: nothing waits but Upload,
// Download, and the freeing of memory.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(std::unique_ptr<cuda::Runtime> runtime)
      : runtime_(std::move(runtime)), nf4_levels_(AllocateCopy<float>(Nf4Levels())) {}
  ~CudaDevice() override { held_.clear(); }

  std::string name() const override { return runtime_->name(); }
  Type compute_type() const override { return Type::kBFloat16; }
  RowLimits row_limits() const override { return kCudaRowLimits; }

  Buffer Allocate(size_t bytes) override { return AllocateZeroed(bytes, cuda::Memory::kDevice); }
  Buffer AllocateOnHost(size_t bytes) override { return AllocateZeroed(bytes, cuda::Memory::kPinnedHost); }
  void Upload(const void* host, size_t bytes, void* to) override;
  void Download(const void* from, size_t bytes, void* host) override;
  void Run(const ops::Op& op) override;

  // Puts all the work so far in the stream, so that others may add theirs after it.
  void Flush();

  // The rest is for the ops.

  // Work is held back, and joins the stream in batches, each after one copy of all its tables. A copy between
  // two kernels would leave the GPU idle.
  void Queue(std::function<void(cuda::Runtime&)> work);

  cuda::Runtime& runtime() const { return *runtime_; }
  const float* nf4_levels() const { return As<float>(nf4_levels_); }

  // Copies a host table, and returns where queued work will find it until the next Download.
  template <typename T>
  const T* Stage(std::span<const T> table) {
    return reinterpret_cast<const T*>(StageBytes(std::as_bytes(table)));
  }

  // Stages the plan for `key`, or returns the one that an earlier op has staged since the last Download.
  cuda::StagedAttentionPlan StageAttentionPlan(cuda::AttentionPlanKey key);

  // Working memory, valid until the next call.
  template <typename T>
  T* Scratch(int64_t count) {
    return reinterpret_cast<T*>(ScratchBytes(count * sizeof(T)));
  }

 private:
  // Tables pass through pinned memory, because a copy from ordinary memory may wait for the stream.
  struct StagingBlock {
    Buffer host, device;
    size_t capacity = 0;
    size_t used = 0;
    size_t sent = 0;
  };

  Buffer AllocateZeroed(size_t bytes, cuda::Memory kind);
  Buffer AllocateWithinOp(size_t bytes, cuda::Memory kind);
  const std::byte* StageBytes(std::span<const std::byte> table);
  std::byte* ScratchBytes(size_t bytes);

  void Free(std::byte* memory, cuda::Memory kind) noexcept;

  std::unique_ptr<cuda::Runtime> runtime_;
  std::vector<std::function<void(cuda::Runtime&)>> held_;
  std::exception_ptr failure_;  // Met where nothing could be thrown.
  std::vector<StagingBlock> staging_;
  std::vector<std::pair<cuda::AttentionPlanKey, cuda::StagedAttentionPlan>> attention_plans_;
  Buffer nf4_levels_;
  Buffer scratch_;
  size_t scratch_bytes_ = 0;
};

}  // namespace graft
