#include "engine/adapter.h"

#include <algorithm>
#include <set>

#include "engine/methods/method.h"
#include "engine/tasks/labelled.h"

namespace graft {
namespace {

std::vector<float> InitialValues(const Slot& slot, uint64_t seed) {
  std::vector<float> values(slot.size(), slot.traits.initial);
  const uint64_t key = Mix(seed, slot.name);
  for (size_t i = 0; slot.traits.spread > 0 && i < values.size(); ++i)
    values[i] += (2 * Uniform(Mix(key, i)) - 1) * slot.traits.spread;
  return values;
}

}  // namespace

Adapter::Adapter(Device& device, AdapterSpec spec, Use use) : device_(device), spec_(std::move(spec)) {
  const bool rounds = device.compute_type() == Type::kBFloat16;
  const int64_t all = spec_.SizeThrough(Role::kDerivedWeights);
  weights_ = device.Allocate((rounds ? spec_.SizeThrough(Role::kDerived) : all) * sizeof(float));
  if (rounds) rounded_weights_ = device.Allocate(all * sizeof(BFloat16));
  if (use == Use::kTraining) gradients_ = device.Allocate(spec_.trained_size() * sizeof(float));
}

Adapter::Adapter(Device& device, FrozenModel& model, const Checkpoint& checkpoint)
    : Adapter(device, AdapterSpec::Of(checkpoint.job, model.spec()), Use::kInference) {
  Load(model, StageOf(checkpoint.job, checkpoint.progress), &checkpoint);
}

void Adapter::ForEachMethod(const Stage& stage, bool frozen_too, const auto& visit) {
  for (const AdapterSpec::Unit& unit : spec_.units) {
    const bool own = &unit == &spec_.units.back();
    const Upkeep upkeep{
        {own ? stage : Stage{1, 1}}, device_, *model_, *this};  // A frozen adapter has finished.
    for (const auto& method : unit.methods) {
      if (own || frozen_too) visit(*method, upkeep, own);
    }
  }
}

void Adapter::Load(FrozenModel& model, const Stage& stage, const Checkpoint* start,
                   const References& references) {
  model_ = &model;
  if (start != nullptr) RequireSameTensors(spec_.Stored(), start->parameters);
  const auto alike = [&](const Parameter& slot) {
    return std::ranges::any_of(start->parameters, [&](const Parameter& stored) {
      return stored.name == slot.name && stored.size() == slot.size();
    });
  };
  const bool same_head = start != nullptr && HeadMeaning(start->job.spec()) == spec_.head.meaning;
  for (const auto& slot : spec_.slots) {
    if (slot->traits.role > Role::kFixed) break;
    if (slot->reference >= 0 && slot->reference < std::ssize(references) && references[slot->reference]) {
      const Checkpoint& source = *references[slot->reference];
      Upload(*slot, ValuesOf(*slot, slot->name_there, source, source.weights));
    } else if (start != nullptr && (!TaskHead::Owns(*slot) || (same_head && alike(*slot)))) {
      Upload(*slot, ValuesOf(*slot, slot->name, *start, start->weights));
    } else if (slot->reference >= 0) {
      throw Error("the adapter that has {} is not at hand", slot->name_there);
    } else if (slot->traits.initial != 0 || slot->traits.spread != 0) {
      Upload(*slot, InitialValues(*slot, stage.seed));
    }
  }
  ForEachMethod(stage, true, [&](const Method& method, const Upkeep& upkeep, bool own) {
    method.Prepare(upkeep);
    if (own && start == nullptr) method.Initialize(upkeep);
    method.Derive(upkeep);
  });
}

void Adapter::PullBack(const Stage& stage) {
  ForEachMethod(stage, false,
                [](const Method& method, const Upkeep& upkeep, bool) { method.PullBack(upkeep); });
}

void Adapter::AfterUpdate(const Stage& stage) {
  ForEachMethod(stage, false,
                [](const Method& method, const Upkeep& upkeep, bool) { method.AfterUpdate(upkeep); });
  Derive(stage);
}

void Adapter::Derive(const Stage& stage) {
  ForEachMethod(stage, false,
                [](const Method& method, const Upkeep& upkeep, bool) { method.Derive(upkeep); });
}

Weight Adapter::Exact(const Slot& slot) const {
  const Slot& trained = slot.traits.trains != nullptr ? *slot.traits.trains : slot;
  const auto view = [&](float* start) {
    return Matrix::Dense(start, Type::kFloat32, slot.rows, slot.columns);
  };
  return {view(weights() + slot.offset),
          gradients_ && trained.trained ? view(gradients() + trained.offset) : Matrix()};
}

Weight Adapter::Rounded(const Slot& slot) const {
  Weight weight = Exact(slot);
  if (rounded_weights_)
    weight.value = Matrix::Dense(rounded_weights() + slot.offset, Type::kBFloat16, slot.rows, slot.columns);
  return weight;
}

FrozenMatrix Adapter::AsFrozen(const Slot& slot) const {
  return {DenseFormat(device_.compute_type()), slot.rows, slot.columns, Rounded(slot).value.data};
}

std::vector<float> Adapter::Download(const Slot& slot) const {
  return device_.DownloadFloats(weights() + slot.offset, slot.size());
}

void Adapter::Upload(const Slot& slot, std::span<const float> values) const {
  device_.Upload(values.data(), values.size_bytes(), weights() + slot.offset);
  if (rounded_weights_ && !slot.sparse) device_.Run(ops::Copy{Exact(slot).value, Rounded(slot).value});
}

const Parameter& FindAlike(const Parameter& wanted, const std::string& name,
                           std::span<const Parameter> stored) {
  const auto found = std::ranges::find(stored, name, &Parameter::name);
  if (found == stored.end())
    throw InputError("it has no tensor {}: the methods or their targets differ", name);
  if (found->rows != wanted.rows || found->columns != wanted.columns) {
    throw InputError("its tensor {} is {}×{}, and this job's is {}×{}: the ranks differ", name, found->rows,
                     found->columns, wanted.rows, wanted.columns);
  }
  return *found;
}

void RequireSameTensors(std::span<const Parameter> wanted, std::span<const Parameter> stored) {
  std::set<std::string_view> names;
  for (const Parameter& parameter : wanted) {
    if (parameter.trained && !TaskHead::Owns(parameter))
      names.insert(FindAlike(parameter, parameter.name, stored).name);
  }
  for (const Parameter& parameter : stored) {
    if (parameter.trained && !TaskHead::Owns(parameter) && !names.contains(parameter.name))
      throw InputError("this job has no tensor {}: the methods or their targets differ", parameter.name);
  }
}

std::span<const float> ValuesOf(const Parameter& wanted, const std::string& name,
                                const Checkpoint& checkpoint, const std::vector<float>& flat) {
  const Parameter& found = FindAlike(wanted, name, checkpoint.parameters);
  if (found.offset + found.size() > std::ssize(flat)) throw InputError("its tensor {} was not trained", name);
  return found.In(flat);
}

}  // namespace graft
