#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/synthetic.h"
#include "engine/trainer.h"
#include "kernels/forwarding_device.h"

namespace graft {

// A device with small row limits, so that tiny batches are cut into chunks and share passes.
class CrampedDevice final : public ForwardingDevice {
 public:
  CrampedDevice(Device& inner, int chunk_rows) : ForwardingDevice(inner), chunk_rows_(chunk_rows) {}

  RowLimits row_limits() const override {
    RowLimits limits = ForwardingDevice::row_limits();
    limits.chunk = chunk_rows_;
    limits.pass = 3 * chunk_rows_;
    limits.head = 16;
    limits.grows_chunks = grows_chunks;
    limits.dequantizes_to_memory |= caches_weights;
    return limits;
  }

  void Run(const ops::Op& op) override {
    ++op_counts[ops::NameOf(op)];
    ForwardingDevice::Run(op);
  }

  bool grows_chunks = false;
  bool caches_weights = false;  // On any device.
  std::map<std::string_view, int> op_counts;

 private:
  int chunk_rows_;
};

// One of the tiny models, loaded and ready to train.
struct Rig {
  Rig(Device& inner, const std::string& family, const std::string& quantization, int chunk_rows = 48,
      size_t memory_bytes = 1 << 30);

  // `json` has a job file's keys for the job. Its examples are random, with the given lengths.
  SyntheticJob MakeJob(const std::string& json,
                       const std::vector<int>& lengths = {9, 30, 2, 17, 25, 12, 21}) const;
  TrainingJob& Add(const SyntheticJob& made, const Checkpoint* start = nullptr) {
    return trainer.Add(made.job, made.data, start);
  }
  // Until the job has made that many updates, or can go no further.
  void Train(const TrainingJob& job, int steps = 1 << 30);
  // Adds the job, trains it to its end, and removes it.
  Checkpoint Complete(const SyntheticJob& made, const Checkpoint* start = nullptr);

  CrampedDevice device;
  StoredBase base;
  FrozenModel model;
  Trainer trainer;
};

}  // namespace graft
