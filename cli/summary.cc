#include "cli/summary.h"

namespace graft {
namespace {

void PrintLeaderboard(const Json& sweep) {
  std::vector<TableRow> rows = {{"PLACE", sweep["metric"]}};
  for (const auto& setting : sweep["leaderboard"][0]["settings"].items()) rows[0].push_back(setting.key());
  rows[0].insert(rows[0].end(), {"STEP", "STATE"});
  for (const Json& job : sweep["leaderboard"]) {
    TableRow& row = rows.emplace_back(
        TableRow{job["place"].is_null() ? "-" : Dump(job["place"]),
                 job["score"].is_number() ? fmt::format("{:.4f}", job["score"].get<double>()) : "-"});
    for (const Json& value : job["settings"]) row.push_back(value);
    row.insert(row.end(), {Dump(job["step"]), job["state"]});
  }
  const size_t shown = sweep["leaderboard"].size();
  fmt::print("\nSweep {}{}:\n", Printable(sweep["name"]),
             shown == sweep["size"] ? "" : fmt::format(", {} of its {} jobs", shown, Dump(sweep["size"])));
  PrintTable(rows);
}

}  // namespace

std::vector<TableRow> JobRows(const v1::JobList& jobs) {
  std::vector<TableRow> rows = {{"ID", "JOB", "STATE", "STEP", "LOSS", "HELD-OUT", "TOKENS/S", ""}};
  for (const v1::JobStatus& job : jobs.jobs()) {
    const v1::JobRecord& record = job.record();
    const v1::Progress& progress = record.progress();
    rows.push_back(
        {record.job().id(), record.job().spec().name(), StateOf(record),
         fmt::format("{}/{}", progress.step(), record.job().steps()),
         progress.tokens() > 0 ? fmt::format("{:.4f}", progress.loss()) : "-",
         progress.has_eval() ? fmt::format("{:.4f}", progress.eval().loss()) : "-",
         progress.tokens_per_second() > 0 ? fmt::format("{:.0f}", progress.tokens_per_second()) : "-",
         Remark(job)});
  }
  return rows;
}

void PrintJobs(const v1::JobList& jobs, bool as_json) {
  if (as_json) {
    Json summary = Summary(jobs);
    if (jobs.omitted() > 0) summary["omitted"] = jobs.omitted();
    fmt::print("{}\n", Dump(summary, 2));
    return;
  }
  PrintTable(JobRows(jobs));
  const Json summary = Summary(jobs);
  std::ranges::for_each(summary["sweeps"], PrintLeaderboard);
  std::fflush(stdout);
  if (jobs.omitted() > 0)
    fmt::print("{} older jobs are not shown. Name a job or a submission to see it.\n", jobs.omitted());
}

int ExitStatusOf(const v1::JobList& jobs) {
  const auto succeeded = [](const v1::JobStatus& job) {
    return job.record().state() == v1::JOB_STATE_SUCCEEDED;
  };
  return std::ranges::all_of(jobs.jobs(), succeeded) ? 0 : 1;
}

}  // namespace graft
