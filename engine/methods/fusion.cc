// AdapterFusion (Pfeiffer et al., 2021): each token attends over what several frozen bottleneck adapters
// would add. The key matrix is applied to the query, and the value matrix after the sum. That is the same
// function, with three products however many adapters there are.

#include <fmt/format.h>

#include <set>

#include "engine/methods/bottleneck.h"
#include "engine/methods/registry.h"

namespace graft {
namespace {

class Fusion final : public Method {
 public:
  Fusion(Layout& layout, const v1::MethodSpec& spec) {
    const std::set<std::string> names(std::from_range, spec.adapters());
    if (std::ssize(names) != spec.adapters_size() || names.size() < 2 ||
        names.size() > ops::Choose::kCandidateLimit)
      throw InputError("method.adapters must list between 2 and {} different adapters to fuse",
                       ops::Choose::kCandidateLimit);
    for (const std::string& name : spec.adapters()) At(name, [&] { Borrow(layout, name); });
    const int width = layout.model.width;
    for (const Place& place : fused_[0]->places()) {
      const std::string name = fmt::format("{}.fusion_{}.", layout.model.layers[place.layer].module,
                                           place.kind == Place::kMlp ? "mlp" : "attention");
      // With no keys and an unchanged value matrix, it starts as the adapters' mean.
      attentions_[place] = {layout.DeclareRandom(name + "query.weight", width, width),
                            layout.DeclareBias(name + "query.bias", width),
                            layout.Declare(name + "key.weight", width, width),
                            layout.Declare(name + "value.change", width, width)};
      layout.HookAt(place, this);
    }
  }

  Var Change(const Hook& hook) const override {
    Tape& tape = hook.tape;
    const Attention& attention = attentions_.at(hook.place);
    const Var source = fused_[0]->Source(hook);
    std::vector<Var> additions;
    additions.reserve(fused_.size());
    for (const Bottleneck* adapter : fused_) additions.push_back(adapter->Addition(hook, source));
    const Var query = Shift(tape, Project(tape, source, hook.adapter.Rounded(*attention.query)),
                            hook.adapter.Exact(*attention.query_bias));
    const Var mixed =
        Choose(tape, Project(tape, query, hook.adapter.Rounded(*attention.key), true), additions);
    return tape.Add(hook.output,
                    tape.Add(mixed, Project(tape, mixed, hook.adapter.Rounded(*attention.value_change))));
  }

  // The gradient of the paper's penalty, 0.01·‖V - I‖².
  void PullBack(const Upkeep& upkeep) const override {
    for (const auto& [place, attention] : attentions_) {
      const Matrix gradient = upkeep.Gradient(attention.value_change);
      upkeep.device.Run(ops::Affine{
          .x = upkeep.Values(attention.value_change), .addend = gradient, .scale = 0.02F, .y = gradient});
    }
  }

  std::optional<Foreign> Export(const Exporting& exporting) const override {
    const int64_t width = exporting.model.width;
    Foreign foreign{Foreign::Library::kAdapters,
                    {{"key", true},
                     {"query", true},
                     {"value", true},
                     {"query_before_ln", false},
                     {"regularization", true},
                     {"residual_before", false},
                     {"temperature", false},
                     {"value_before_softmax", true},
                     {"value_initialized", true},
                     {"dropout_prob", 0.0}}};
    for (const auto& [place, attention] : attentions_) {
      const std::string name =
          fmt::format("{}.adapter_fusion_layer.{}.", AdaptersModule(exporting.model, place), exporting.name);
      Foreign::Tensor value = exporting.Whole(name + "value.weight", attention.value_change);
      for (int64_t i = 0; i < width; ++i) value.values[i * width + i] += 1;
      foreign.tensors.insert(
          foreign.tensors.end(),
          {exporting.Whole(name + "query.weight", attention.query),
           exporting.Flat(name + "query.bias", attention.query_bias),
           exporting.Whole(name + "key.weight", attention.key),
           {name + "key.bias", {width}, std::vector<float>(width)},  // It would move all scores alike.
           value});
    }
    return foreign;
  }

 private:
  struct Attention {
    const Slot *query, *query_bias, *key, *value_change;
  };

  void Borrow(Layout& layout, const std::string& name) {
    const AdapterSpec::Unit& unit = layout.Borrow(name);
    if (unit.types != std::vector<std::string>{"pfeiffer"} &&
        unit.types != std::vector<std::string>{"houlsby"})
      throw InputError("fusion takes pfeiffer or houlsby adapters, and this one is {}",
                       fmt::join(unit.types, " with "));
    fused_.push_back(static_cast<const Bottleneck*>(unit.methods[0].get()));
    if (fused_.back()->type() != fused_[0]->type() || fused_.back()->places() != fused_[0]->places())
      throw InputError("the adapters of a fusion must have the same method and the same layers");
  }

  std::vector<const Bottleneck*> fused_;
  std::map<Place, Attention> attentions_;
};

}  // namespace

void AddFusion(Layout& layout, v1::MethodSpec& spec) { layout.Add<Fusion>(spec); }

}  // namespace graft
