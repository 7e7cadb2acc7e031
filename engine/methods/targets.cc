#include "engine/methods/targets.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "common/text.h"
#include "engine/attention.h"

namespace graft {
namespace {

std::string LastParts(const std::string& name, int count) {
  size_t dot = name.size();
  for (int i = 0; i < count; ++i) dot = name.rfind('.', dot - 1);
  return name.substr(dot + 1);
}

std::vector<Target> AllTargets(const Layout& layout) {
  std::vector<Target> all;
  for (const int index : layout.layers) {
    const LayerSpec& layer = layout.model.layers[index];
    for (const int linear : layer.linears()) {
      const LinearSpec& spec = layout.model.linears[linear];
      for (size_t i = 0; i < spec.parts.size(); ++i)
        all.push_back({spec.parts[i].module, spec.parts[i].module, linear, spec.inputs, spec.ColumnsOf(i),
                       spec.ColumnsOf(i)});
      if (linear != layer.attention.in || spec.parts.size() > 1) continue;
      const Target whole = all.back();
      const QkvColumns columns(layer.shape);
      for (const auto& [suffix, slice] :
           {std::pair(".q", columns.q), std::pair(".k", columns.k), std::pair(".v", columns.v)})
        all.push_back({whole.module + suffix, whole.module, linear, spec.inputs, slice, whole.outputs});
    }
  }
  return all;
}

bool Names(const std::string& pattern, const Target& target) {
  return pattern == kAllLinear ? !target.is_slice()
                               : target.name == pattern || target.name.ends_with("." + pattern);
}

[[noreturn]] void RefuseTarget(const std::string& pattern, const std::vector<Target>& all) {
  std::vector<std::string> valid;
  for (const Target& target : all) {
    const std::string name = LastParts(target.name, target.is_slice() ? 2 : 1);
    if (!std::ranges::contains(valid, name)) valid.push_back(name);
  }
  valid.emplace_back(kAllLinear);
  throw InputError("method.targets: \"{}\" names no module that can be adapted. This base has: {}.{}",
                   pattern, Join(valid), Suggestion(pattern, valid));
}

}  // namespace

std::vector<Target> ResolveTargets(const Layout& layout, v1::MethodSpec& spec,
                                   const std::vector<std::string>& fallback) {
  if (spec.targets().empty()) spec.mutable_targets()->Assign(fallback.begin(), fallback.end());
  std::vector<Target> targets = AllTargets(layout);
  for (const std::string& pattern : spec.targets()) {
    if (std::ranges::none_of(targets, [&](const Target& target) { return Names(pattern, target); }))
      RefuseTarget(pattern, targets);
  }
  std::erase_if(targets, [&](const Target& target) {
    return std::ranges::none_of(spec.targets(),
                                [&](const std::string& pattern) { return Names(pattern, target); });
  });
  const auto twice = std::ranges::adjacent_find(
      targets, [](const Target& a, const Target& b) { return a.name == b.module; });
  if (twice != targets.end()) throw InputError("method.targets names both {} and a slice of it", twice->name);
  return targets;
}

std::vector<Target> ResolveModules(const Layout& layout, v1::MethodSpec& spec,
                                   const std::vector<std::string>& fallback) {
  std::vector<Target> targets = ResolveTargets(layout, spec, fallback);
  if (const auto slice = std::ranges::find_if(targets, &Target::is_slice); slice != targets.end())
    throw InputError("method.targets: {} adapts whole modules, and {} is a slice of one", spec.type(),
                     slice->name);
  return targets;
}

void ForEachLinear(const std::vector<Target>& targets,
                   const std::function<void(int, std::span<const Target>)>& visit) {
  const auto same_linear = [](const Target& a, const Target& b) { return a.linear == b.linear; };
  for (const auto parts : targets | std::views::chunk_by(same_linear)) visit(parts.front().linear, parts);
}

std::vector<int> NormsIn(const Layout& layout) {
  const ModelSpec& model = layout.model;
  std::vector<int> norms;
  for (const int index : layout.layers) {
    for (const SublayerSpec& sublayer : {model.layers[index].attention, model.layers[index].mlp}) {
      norms.push_back(sublayer.norm);
      if (sublayer.output_norm) norms.push_back(*sublayer.output_norm);
    }
  }
  if (model.final_norm && layout.layers.back() == std::ssize(model.layers) - 1)
    norms.push_back(*model.final_norm);
  return norms;
}

std::vector<std::string> PeftModuleNames(const std::vector<std::string>& modules, const ModelSpec& model) {
  const std::set<std::string> whole(std::from_range, modules);
  for (const int parts : {1, 2}) {
    std::set<std::string> names;
    for (const std::string& module : whole) names.insert(LastParts(module, parts));
    size_t matched = 0;
    for (const LinearSpec& linear : model.linears)
      matched += std::ranges::count_if(linear.parts, [&](const LinearPart& part) {
        return names.contains(LastParts(part.module, parts));
      });
    if (matched == whole.size()) return {std::from_range, names};
  }
  return {std::from_range, whole};
}

}  // namespace graft
