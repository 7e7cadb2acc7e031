#pragma once

#include <string>
#include <vector>

#include "engine/methods/layout.h"

namespace graft {

inline constexpr const char* kAllLinear = "all-linear";

// Some outputs of a linear: one of its modules, or the queries, keys or values of a module that has all
// three.
struct Target {
  std::string name;  // The module's, or with ".q", ".k" or ".v" after it.
  std::string module;
  int linear, inputs;
  Range outputs;
  Range module_outputs;

  bool is_slice() const { return name != module; }
};

// What spec.targets names in the layout's layers, in the model's order. With none, it is set to `fallback`.
// As in PEFT, a target is a whole name or its last dotted parts. Throws InputError for one that names
// nothing.
std::vector<Target> ResolveTargets(const Layout& layout, v1::MethodSpec& spec,
                                   const std::vector<std::string>& fallback = {kAllLinear});

// The same, and it refuses slices.
std::vector<Target> ResolveModules(const Layout& layout, v1::MethodSpec& spec,
                                   const std::vector<std::string>& fallback = {kAllLinear});

// Calls visit(linear, its targets) for each linear that has some.
void ForEachLinear(const std::vector<Target>& targets,
                   const std::function<void(int, std::span<const Target>)>& visit);

// The norms of the layout's layers, but not those of single heads, and with the last layer the final one.
std::vector<int> NormsIn(const Layout& layout);

// PEFT's target_modules: short names if they would match just these modules, else whole ones.
std::vector<std::string> PeftModuleNames(const std::vector<std::string>& modules, const ModelSpec& model);

}  // namespace graft
