#pragma once

#include <functional>

#include "cli/client.h"

namespace graft {

// Shows the jobs' progress on `stream` until all have ended, or `keep_waiting` says no. On a terminal
// that is a table, redrawn in place and erased at the end; otherwise it is plain lines. It waits out a
// coordinator's restart.
v1::JobList FollowJobs(Client& client, const v1::Selection& selection,
                       const std::function<bool(const v1::JobList&)>& keep_waiting, FILE* stream = stderr);

bool AllEnded(const v1::JobList& jobs);

}  // namespace graft
