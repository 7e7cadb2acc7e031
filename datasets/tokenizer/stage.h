#pragma once

#include <functional>
#include <string>

#include "common/json.h"

namespace graft {

// Calls `visit` with the type and the settings of each step of a stage of tokenizer.json, such as its
// "normalizer". A stage is missing, null, one step, or a sequence under `list_key`.
inline void ForEachStep(const Json& file, const char* stage, const char* list_key,
                        const std::function<void(const std::string& type, const Json& step)>& visit) {
  constexpr int kStepLimit = 32;
  int steps = 0;
  const std::function<void(const Json&)> enter = [&](const Json& step) {
    if (++steps > kStepLimit) throw InputError("the {} has more than {} steps", stage, kStepLimit);
    const std::string type = step.at("type");
    if (type != "Sequence") return visit(type, step);
    for (const Json& inner : step.at(list_key)) enter(inner);
  };
  if (file.contains(stage) && !file[stage].is_null()) enter(file[stage]);
}

// A short text that a step looks for or puts in.
inline std::string MarkAt(const Json& step, const char* key, size_t least_bytes = 1) {
  constexpr size_t kMarkLimitBytes = 16;
  std::string mark = step.at(key);
  if (mark.size() < least_bytes || mark.size() > kMarkLimitBytes)
    throw InputError("a step's {} must have between {} and {} bytes", key, least_bytes, kMarkLimitBytes);
  return mark;
}

}  // namespace graft
