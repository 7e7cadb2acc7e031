#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/safetensors.h"
#include "common/json.h"
#include "engine/adapter.h"

namespace graft {

// What a method works with between passes.
struct Upkeep : Stage {
  Device& device;
  FrozenModel& model;
  const Adapter& adapter;

  Matrix Values(const Slot* slot) const { return adapter.Exact(*slot).value; }
  Matrix Gradient(const Slot* slot) const { return adapter.Exact(*slot).gradient; }
};

// One job's rows at a place that its method has hooked.
struct Hook {
  Tape& tape;
  const FrozenModel& model;
  const Adapter& adapter;
  const Batch::Member& member;
  Place place;
  const Var& input;  // Of the sublayer, before any norm. Absent after a layer.
  const Var& output;
};

// PEFT puts it before the name of each adapted module.
inline constexpr std::string_view kPeftPrefix = "base_model.model.";

// A method as another library stores it.
struct Foreign {
  enum class Library { kPeft, kAdapters };
  struct Tensor {
    std::string name;
    Shape shape;
    std::vector<float> values;
  };

  Library library;
  Json config;
  std::vector<Tensor> tensors;
};

struct Exporting {
  const ModelSpec& model;
  std::function<std::vector<float>(const Slot*)> values;
  std::string name;  // Which the adapters library puts in its tensors' names.

  Foreign::Tensor Whole(std::string as, const Slot* slot) const {
    return {std::move(as), {slot->rows, slot->columns}, values(slot)};
  }
  Foreign::Tensor Flat(std::string as, const Slot* slot) const {
    return {std::move(as), {slot->size()}, values(slot)};
  }
};

// A kind of adapter, laid out for one model. Its constructor declares its slots, and its changes to linears
// and norms, in a Layout. The functions here are for all else that it needs, and most methods need few of
// them.
class Method {
 public:
  virtual ~Method() = default;

  // The new output at a place that it has hooked.
  virtual Var Change(const Hook& hook) const { return hook.output; }
  // A row for each of its virtual tokens, if it sets these.
  virtual Var Embeddings(Tape&, const Adapter&) const { return {}; }
  virtual Var KeysAndValues(Tape&, const Adapter&, int /*layer*/) const { return {}; }

  // Once: sets the derived slots that never change.
  virtual void Prepare(const Upkeep&) const {}
  // For a new adapter: sets the values that depend on the base.
  virtual void Initialize(const Upkeep&) const {}
  // Whenever the weights have changed: sets the other derived slots.
  virtual void Derive(const Upkeep&) const {}
  // Before each update, on the gradients of all ranks. Derived slots' gradients are where `trains` says.
  virtual void PullBack(const Upkeep&) const {}
  // It must do the same on every rank.
  virtual void AfterUpdate(const Upkeep&) const {}

  // See AdapterSpec.
  virtual int RestartStep(int /*steps*/) const { return 0; }
  virtual bool scheduled() const { return false; }

  virtual std::optional<Foreign> Export(const Exporting&) const { return std::nullopt; }
};

}  // namespace graft
