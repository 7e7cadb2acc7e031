#pragma once

#include <span>

#include "graft/v1/job.pb.h"
#include "job_file/yaml_message.h"

// From a job's keys to its spec. Each replaces what the spec says already, and whatever it is a rival to.
namespace graft {

inline constexpr size_t kExpandedLimitBytes = 48 << 20;  // With defaults and aliases written out.

// All but `sweep`. The errors of individual keys are recorded in reader.errors().
void ReadJob(const YamlReader& reader, std::span<const YamlReader::Entry> entries, v1::JobSpec& spec);

// An entry whose key may have dots, such as train.learning_rate.
void ReadSetting(const YamlReader& reader, const YamlReader::Entry& setting, v1::JobSpec& spec);

// The defaults, less whatever the job's own settings are a rival to.
v1::JobSpec DefaultsFor(const v1::JobSpec& own, v1::JobSpec defaults);

// Leaves the method only the options that its type has. Planning reports an unknown type.
void KeepOptionsOf(const std::string& type, v1::MethodSpec& method);

}  // namespace graft
