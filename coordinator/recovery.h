#pragma once

#include <string>
#include <vector>

#include "coordinator/state.h"

// Checkpoint files that the database does not list. A kill between an upload and its commit leaves one, and a
// lost database or write-ahead log leaves many. No upload may be under way during these calls.
namespace graft {

// Gives each unlisted checkpoint to its job, or removes it if that job has a later intact one. A file that
// cannot be read is quarantined. Throws InputError if the database does not have a checkpoint's job.
void ReconcileCheckpoints(State& state);

// Creates a record for each job that has a checkpoint but is not in the database, and returns the jobs' ids.
// A manifest names no user, so the administrator owns them. Unfinished jobs are paused.
std::vector<std::string> RebuildJobRecords(State& state);

}  // namespace graft
