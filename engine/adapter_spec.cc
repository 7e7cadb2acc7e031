#include "engine/adapter_spec.h"

#include <algorithm>

#include "engine/methods/layout.h"

namespace graft {

AdapterSpec::AdapterSpec(v1::Job& job, const ModelSpec& model, bool with_own_methods)
    : linears(model.linears.size()), norms(model.norms.size()), framing{.causal = model.causal} {
  Layout::LayOut(job, model, with_own_methods, *this);
  // Slots that the optimizer treats alike lie together. Stable, so a term's A matrices stay neighbours.
  std::ranges::stable_sort(slots, {}, [](const auto& slot) { return slot->traits.group(); });
  int64_t offset = 0;
  for (const auto& slot : slots) {
    constexpr int64_t kAlignment = 128;  // What cuBLASLt is fastest with.
    slot->offset = slot->traits.role > Role::kFixed ? RoundUp(offset, kAlignment) : offset;
    offset = slot->offset + slot->size();
  }
}

AdapterSpec::AdapterSpec(AdapterSpec&&) noexcept = default;
AdapterSpec::~AdapterSpec() = default;

int64_t AdapterSpec::SizeThrough(Role role) const {
  const auto end =
      std::ranges::partition_point(slots, [&](const auto& slot) { return slot->traits.role <= role; });
  return end == slots.begin() ? 0 : end[-1]->offset + end[-1]->size();
}

std::vector<Parameter> AdapterSpec::Stored() const {
  std::vector<Parameter> stored;
  for (const auto& slot : slots) {
    if (slot->traits.role <= Role::kFixed) stored.push_back(*slot);
  }
  return stored;
}

int AdapterSpec::RestartStep(int steps) const {
  int step = 0;
  for (const auto& method : units.back().methods) step = std::max(step, method->RestartStep(steps));
  return step;
}

bool AdapterSpec::scheduled() const {
  return std::ranges::any_of(units.back().methods, [](const auto& method) { return method->scheduled(); });
}

}  // namespace graft
