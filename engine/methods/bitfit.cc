// BitFit (Ben Zaken et al., 2022): only the biases change. A linear that has none gets one.

#include "engine/methods/registry.h"
#include "engine/methods/targets.h"

namespace graft {
namespace {

class BitFit final : public Method {
 public:
  explicit BitFit(Layout& layout) {
    v1::MethodSpec everything;
    ForEachLinear(ResolveTargets(layout, everything), [&](int linear, std::span<const Target> targets) {
      Rescaling& rescaling = layout.linear(linear).outputs.emplace_back();
      for (const Target& target : targets)
        rescaling.push_back(
            {.columns = target.outputs,
             .shift = layout.DeclareBias(target.name + ".bias_change", target.outputs.count)});
    });
    for (const int index : NormsIn(layout)) {
      const NormSpec& norm = layout.model.norms[index];
      if (norm.centered)
        layout.norm(index).push_back(
            {{.columns = {0, norm.width},
              .shift = layout.DeclareBias(norm.module + ".bias_change", norm.width)}});
    }
  }
};

}  // namespace

void AddBitFit(Layout& layout, v1::MethodSpec&) { layout.Add<BitFit>(); }

}  // namespace graft
