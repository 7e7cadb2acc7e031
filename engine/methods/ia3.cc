// (IA)³ (Liu et al., 2022): learned factors on the keys, the values, and the MLP's inner activations.

#include "engine/methods/registry.h"
#include "engine/methods/targets.h"

namespace graft {
namespace {

// The paper's, as far as whole modules allow.
std::vector<std::string> DefaultIa3Targets(const ModelSpec& model) {
  const LayerSpec& layer = model.layers[0];
  const std::vector<LinearPart>& qkv = model.linears[layer.attention.in].parts;
  std::vector<std::string> names;
  for (const LinearPart& part : {qkv[qkv.size() / 2], qkv.back(), model.linears[layer.mlp.out].parts[0]}) {
    const std::string name = part.module.substr(layer.module.size() + 1);
    if (names.empty() || names.back() != name) names.push_back(name);
  }
  return names;
}

class Ia3 final : public Method {
 public:
  Ia3(Layout& layout, v1::MethodSpec& spec)
      : targets_(ResolveModules(layout, spec, DefaultIa3Targets(layout.model))) {
    ForEachLinear(targets_, [&](int linear, std::span<const Target> own) {
      // A projection back to the model's width has its input scaled, as PEFT's feedforward_modules do.
      const bool on_input = std::ranges::any_of(layout.model.layers, [&](const LayerSpec& layer) {
        return linear == layer.mlp.out || linear == layer.attention.out;
      });
      LinearChanges& changes = layout.linear(linear);
      Rescaling& rescaling = (on_input ? changes.inputs : changes.outputs).emplace_back();
      for (const Target& target : own) {
        const Range columns = on_input ? Range{0, target.inputs} : target.outputs;
        const Slot* factors =
            layout.Declare(target.name + ".ia3_l", 1, columns.count, {.initial = 1, .decays = false});
        rescaling.push_back({columns, factors});
        vectors_.emplace_back(factors, on_input);
      }
    });
  }

  std::optional<Foreign> Export(const Exporting& exporting) const override {
    Foreign foreign{Foreign::Library::kPeft};
    std::vector<std::string> modules;
    std::vector<std::string> on_inputs;
    for (size_t i = 0; i < targets_.size(); ++i) {
      const auto [factors, on_input] = vectors_[i];
      foreign.tensors.push_back(
          exporting.Whole("base_model.model." + targets_[i].module + ".ia3_l", factors));
      if (!on_input) std::ranges::reverse(foreign.tensors.back().shape);
      (on_input ? on_inputs : modules).push_back(targets_[i].module);
    }
    modules = PeftModuleNames(modules, exporting.model);
    on_inputs = PeftModuleNames(on_inputs, exporting.model);
    modules.append_range(on_inputs);
    foreign.config = {{"peft_type", "IA3"},
                      {"target_modules", modules},
                      {"feedforward_modules", on_inputs},
                      {"fan_in_fan_out", exporting.model.linears[0].transposed}};
    return foreign;
  }

 private:
  std::vector<Target> targets_;
  std::vector<std::pair<const Slot*, bool>> vectors_;
};

}  // namespace

void AddIa3(Layout& layout, v1::MethodSpec& spec) { layout.Add<Ia3>(spec); }

}  // namespace graft
