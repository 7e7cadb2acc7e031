#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graft/v1/data.pb.h"

namespace graft {

inline constexpr int kSectionLimit = 100;

// The sections of a mixture, or else `spec` itself.
std::vector<v1::DataSpec> SectionsOf(const v1::DataSpec& spec);

// The templates of what a section's model is given: its prompt, or its texts and choices.
std::vector<std::string> InputTemplates(const v1::DataSpec& section);

// Every file that `spec` names.
std::vector<std::string> FilesOf(const v1::DataSpec& spec);

// Calls `edit` with each section, and says which one an InputError is about.
void ForEachSection(v1::DataSpec& spec, const std::function<void(v1::DataSpec& section)>& edit);

// Fills in the defaults for a model with `context` positions. Throws InputError unless the keys fit together.
void ResolveDataSpec(v1::DataSpec& spec, int context);

}  // namespace graft
