#pragma once

#include <functional>

#include "graft/v1/job.pb.h"
#include "job_file/yaml_message.h"

namespace graft {

inline constexpr int kSweepJobLimit = 1000;

// Shows each job that `node`, a job's `sweep`, makes of `spec`. Throws InputError.
void ExpandSweep(const YamlReader& reader, const YAML::Node& node, const v1::JobSpec& spec,
                 const std::function<void(v1::JobSpec)>& visit);

}  // namespace graft
