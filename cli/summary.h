#pragma once

#include "cli/table.h"
#include "reports/summary.h"

// Jobs in a terminal.
namespace graft {

// A header, then each job's state, step, loss, speed and time left.
std::vector<TableRow> JobRows(const v1::JobList& jobs);

// To standard output.
void PrintJobs(const v1::JobList& jobs, bool as_json);

// 0 if all the jobs succeeded, and else 1.
int ExitStatusOf(const v1::JobList& jobs);

}  // namespace graft
