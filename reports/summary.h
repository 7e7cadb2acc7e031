#pragma once

#include <vector>

#include "common/json.h"
#include "graft/v1/client.pb.h"

// Jobs and workers as users and their programs see them.
namespace graft {

// With `stopped_early`, which the coordinator counts as succeeded.
std::string StateOf(const v1::JobRecord& record);
// Why it waits, its time left, its scores or its error.
std::string Remark(const v1::JobStatus& job);

// summary.json
Json Summary(const v1::JobList& jobs);
Json Summary(const v1::GroupList& groups);

}  // namespace graft
