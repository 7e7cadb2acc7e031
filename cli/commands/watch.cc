// watch and dashboard: the two live views.

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "coordinator/core/job_table.h"

namespace graft {

Action DefineWatch(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddWithJobs(command);
  return [=] {
    Client client(arguments->ReadFile());
    std::vector<std::string> named = arguments->jobs;
    const v1::JobList newest = named.empty() ? client.Status({}) : v1::JobList();
    for (const v1::JobStatus& job : newest.jobs()) {
      if (!HasEnded(job.record()) && !job.record().job().has_query())
        named.push_back(job.record().job().id());
    }
    const v1::JobList jobs = FollowJobs(
        client, Select(named, true), [](const v1::JobList&) { return true; },
        arguments->json ? stderr : stdout);
    PrintJobs(jobs, arguments->json);
    return 0;
  };
}

Action DefineDashboard(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddTo(command);
  return [=] {
    const ConnectionFile file = arguments->ReadFile();
    if (file.dashboard.empty())
      throw InputError(
          "{} names no dashboard. Open the address in the coordinator's log, and paste this file's token.",
          arguments->path);
    const std::string link = file.dashboard + "#token=" + file.token;
    fmt::print("{}\n", arguments->json ? Dump({{"link", link}}, 2) : link);
    return 0;
  };
}

}  // namespace graft
