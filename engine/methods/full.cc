// Full fine-tuning of the layers: their weights, biases and norms. Embeddings and the head stay frozen.

#include "engine/methods/registry.h"
#include "engine/methods/weight_difference.h"

namespace graft {

void AddFull(Layout& layout, v1::MethodSpec& spec) {
  layout.Add<WeightDifference>(spec);
  ForEachLinear(ResolveTargets(layout, spec), [&](int linear, std::span<const Target> targets) {
    if (!layout.model.linears[linear].has_bias) return;
    Rescaling& rescaling = layout.linear(linear).outputs.emplace_back();
    for (const Target& target : targets)
      rescaling.push_back({.columns = target.outputs,
                           .shift = layout.DeclareBias(target.name + ".bias_change", target.outputs.count)});
  });
  if (spec.targets(0) != kAllLinear) return;
  for (const int index : NormsIn(layout)) {
    const NormSpec& norm = layout.model.norms[index];
    layout.norm(index).push_back(
        {{.columns = {0, norm.width},
          .factor =
              layout.Declare(norm.module + ".weight_factor", 1, norm.width, {.initial = 1, .decays = false}),
          .shift = norm.centered ? layout.DeclareBias(norm.module + ".bias_change", norm.width) : nullptr,
          .keeps_bias = true}});
  }
}

}  // namespace graft
