#pragma once

#include "engine/adapter.h"

namespace graft {

// AdamW with clipping, over one adapter's flat buffers.
class Optimizer {
 public:
  Optimizer(Device& device, const Adapter& adapter, bool paged = false);

  // Of the moments, which take no device memory while they are paged.
  static size_t PageableBytes(const AdapterSpec& spec) { return 2 * spec.trained_size() * sizeof(float); }
  bool paged() const { return paged_; }
  // Moves the moments to the host's memory, from where each update streams them through the device (QLoRA's
  // paged optimizer, without managed memory). The results do not change.
  void PageOut();

  // Makes update number `step`, counted from 1, and clears the gradients. It does not wait for the device.
  void Update(const v1::TrainSpec& spec, int step, double learning_rate, bool restarted);
  // The last update's, before clipping.
  float ReadGradientNorm() const;

  // Forgets the moments.
  void Reset();

  void Save(Checkpoint& checkpoint) const;
  void Restore(const Checkpoint& checkpoint);

 private:
  Buffer AllocateMoments(bool paged) const;
  // Calls visit(traits, first element, elements) for each run of slots that are treated alike.
  void ForEachGroup(const auto& visit) const;

  Device& device_;
  const Adapter& adapter_;
  int64_t size_;
  bool paged_;
  Buffer first_moments_, second_moments_, gradient_norm_;
};

}  // namespace graft
