#include "engine/executor.h"

#include <algorithm>

#include "common/text.h"
#include "engine/teacher.h"
#include "kernels/counting_device.h"

namespace graft {

void Executor::SetMemoryLimit(size_t bytes) {
  limit_bytes_ = bytes;
  if (buffer_bytes_ <= bytes) return;
  buffer_.reset();
  buffer_bytes_ = 0;
}

std::vector<float> Executor::Train(const Batch& batch, bool may_recompute) {
  try {
    return Train(batch, Tape::Mode::kKeep);
  } catch (const OutOfMemory&) {
    if (!may_recompute) throw;
    return Train(batch, Tape::Mode::kRecompute);
  }
}

std::vector<float> Executor::Train(const Batch& batch, Tape::Mode mode) {
  return device_.DownloadFloats(Run(batch, mode, HeadOutputs));
}

std::vector<float> Executor::Evaluate(const Batch& batch) {
  return device_.DownloadFloats(Run(batch, Tape::Mode::kInference, HeadOutputs));
}

Matrix Executor::Logits(const Batch& batch) { return Run(batch, Tape::Mode::kInference, HeadLogits); }

size_t Executor::LeastTrainingBytes(const Batch& batch) const {
  return std::min(Rehearse(batch, Tape::Mode::kKeep, HeadOutputs),
                  Rehearse(batch, Tape::Mode::kRecompute, HeadOutputs));
}

Tensor Executor::RunOn(const Pass& pass, Tape::Mode mode, Head head) const {
  Tape tape(pass, mode);
  Tensor result = head(tape, model_.head(), RunTransformer(tape, model_));
  tape.Backward();
  return result;
}

size_t Executor::Rehearse(const Batch& batch, Tape::Mode mode, Head head) const {
  CountingDevice counter(device_.compute_type(), device_.row_limits());
  Arena arena(counter.Allocate(0).get());
  RunOn({counter, arena, batch}, mode, head);
  return arena.peak_bytes();
}

Matrix Executor::Run(const Batch& batch, Tape::Mode mode, Head head) {
  if (pause_) pause_();
  size_t bytes = Rehearse(batch, mode, head);
  if (bytes > limit_bytes_) {
    throw OutOfMemory("a pass of {} tokens needs {} of memory, and {} is left", batch.count(),
                      ByteSize(bytes), ByteSize(limit_bytes_));
  }
  if (bytes > buffer_bytes_) {
    buffer_.reset();
    buffer_bytes_ = 0;
    // Room for the next passes, which may be fuller. New memory costs a page fault wherever it is first
    // touched.
    const double fuller = std::clamp(1.0 * device_.row_limits().pass / batch.count(), 1.0, 2.0);
    bytes = std::min(limit_bytes_, static_cast<size_t>(1.25 * fuller * static_cast<double>(bytes)));
    buffer_ = device_.Allocate(bytes);
    buffer_bytes_ = bytes;
  }
  model_.CoverPositions(std::ranges::max(batch.positions) + 1);
  for (const Batch::Member& member : batch.members) {
    if (member.lesson)
      member.lesson->model.CoverPositions(std::ranges::max(member.lesson->batch.positions) + 1);
  }

  Arena arena(buffer_.get());
  return RunOn({device_, arena, batch}, mode, head);
}

}  // namespace graft
