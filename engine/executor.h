#pragma once

#include <limits>
#include <vector>

#include "engine/head.h"

namespace graft {

// Runs passes of one model on one device. Each is first rehearsed on a counting device, so that its memory is
// known before any of it runs. The buffer is kept from pass to pass.
//
// Activations are kept if they fit the limit, and else recomputed, which gives the same bits. If neither
// fits, the call throws OutOfMemory and has changed nothing.
class Executor {
 public:
  Executor(Device& device, FrozenModel& model) : device_(device), model_(model) {}

  Device& device() const { return device_; }
  FrozenModel& model() const { return model_; }

  void SetMemoryLimit(size_t bytes);
  size_t memory_limit() const { return limit_bytes_; }
  size_t buffer_bytes() const { return buffer_bytes_; }
  // `pause` is called before each pass. It may use the device and the model, and may throw.
  void SetPause(std::function<void()> pause) { pause_ = std::move(pause); }

  // Each target's loss, and then the scores: see Batch::OutputsOf. Train also adds to the adapters'
  // gradients.
  std::vector<float> Train(const Batch& batch, bool may_recompute = true);
  std::vector<float> Train(const Batch& batch, Tape::Mode mode);
  std::vector<float> Evaluate(const Batch& batch);
  // [target row, vocabulary], on the device until the next call. A row's logits may all be shifted by the
  // same amount.
  Matrix Logits(const Batch& batch);

  // The least memory in which Train can run.
  size_t LeastTrainingBytes(const Batch& batch) const;

 private:
  using Head = Tensor (*)(const Tape&, const FrozenLinear&, const Hidden&);

  Tensor RunOn(const Pass& pass, Tape::Mode mode, Head head) const;
  size_t Rehearse(const Batch& batch, Tape::Mode mode, Head head) const;
  Matrix Run(const Batch& batch, Tape::Mode mode, Head head);

  Device& device_;
  FrozenModel& model_;
  size_t limit_bytes_ = std::numeric_limits<size_t>::max();
  std::function<void()> pause_;
  Buffer buffer_;
  size_t buffer_bytes_ = 0;
};

}  // namespace graft
