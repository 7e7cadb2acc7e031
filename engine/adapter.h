#pragma once

#include <optional>
#include <span>
#include <vector>

#include "checkpoints/checkpoint.h"
#include "engine/adapter_ops.h"
#include "engine/adapter_spec.h"
#include "engine/frozen_model.h"

namespace graft {

// How far a job has come. What some methods do depends on it.
struct Stage {
  int step = 0;  // Updates made.
  int steps = 0;
  uint64_t seed = 0;
};

inline Stage StageOf(const v1::Job& job, const v1::Progress& progress) {
  return {progress.step(), job.steps(), job.spec().train().seed()};
}

// The checkpoints of a job's references, by index. Those that its start already holds are left out.
using References = std::vector<std::optional<Checkpoint>>;

// An AdapterSpec's values on a device: float32 weights, their copy in the compute type, and perhaps
// gradients.
class Adapter {
 public:
  enum class Use { kInference, kTraining };

  Adapter(Device& device, AdapterSpec spec, Use use);
  // For inference.
  Adapter(Device& device, FrozenModel& model, const Checkpoint& checkpoint);

  const AdapterSpec& spec() const { return spec_; }

  // Gives every slot its value: from `references` or `start` if they have it, else the method's initial one.
  // A head for another question starts anew. Throws InputError if they do not fit the spec.
  void Load(FrozenModel& model, const Stage& stage, const Checkpoint* start,
            const References& references = {});
  // Before the optimizer runs: turns the gradients of derived slots into those of trained ones.
  void PullBack(const Stage& stage);
  // After it has: lets the methods do their upkeep, and derives again.
  void AfterUpdate(const Stage& stage);
  void Derive(const Stage& stage);

  // In the compute type, which products read, and in float32.
  Weight Rounded(const Slot& slot) const;
  Weight Exact(const Slot& slot) const;
  FrozenMatrix AsFrozen(const Slot& slot) const;

  std::vector<float> Download(const Slot& slot) const;
  void Upload(const Slot& slot, std::span<const float> values) const;

  float* weights() const { return As<float>(weights_); }
  float* gradients() const { return As<float>(gradients_); }
  BFloat16* rounded_weights() const { return As<BFloat16>(rounded_weights_); }  // Null with float32 compute.

 private:
  // Calls visit(method, upkeep) for the job's own methods, or for all.
  void ForEachMethod(const Stage& stage, bool frozen_too, const auto& visit);

  Device& device_;
  FrozenModel* model_ = nullptr;
  AdapterSpec spec_;
  Buffer weights_, rounded_weights_, gradients_;
};

// For the bare base too.
inline Framing FramingOf(const Adapter* adapter, const ModelSpec& model) {
  return adapter == nullptr ? Framing{.causal = model.causal} : adapter->spec().framing;
}

// The one that is called `name`. Throws InputError unless it has the shape of `wanted`.
const Parameter& FindAlike(const Parameter& wanted, const std::string& name,
                           std::span<const Parameter> stored);

// Throws InputError, naming the difference, unless both have the same trained tensors, a task's head aside.
void RequireSameTensors(std::span<const Parameter> wanted, std::span<const Parameter> stored);

// The values of `wanted` in one of a checkpoint's flat buffers, where it is called `name`. Throws InputError.
std::span<const float> ValuesOf(const Parameter& wanted, const std::string& name,
                                const Checkpoint& checkpoint, const std::vector<float>& flat);

}  // namespace graft
