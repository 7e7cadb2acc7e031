#include "cli/command.h"
#include "cli/results.h"
#include "cli/summary.h"
#include "common/signals.h"

namespace graft {

Action DefineCollect(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  const auto out = std::make_shared<Path>();
  arguments->AddWithJobs(command);
  command.add_option("--out", *out, "The folder for the results")->required();
  const CLI::Option* best = command.add_flag("--best")->description("Of each sweep, only its winner");
  const CLI::Option* unfinished =
      command.add_flag("--unfinished")->description("Take the newest checkpoint of a job in any state");
  return [=] {
    Client client(arguments->ReadFile());
    v1::Selection selection = Select(arguments->jobs, true);
    selection.set_best(best->count() > 0);
    const v1::JobList jobs = client.Status(selection);
    ResultFolder results(client, *out, {.unfinished = unfinished->count() > 0});
    CatchStopSignals();  // So that an interruption removes the temporary files.
    results.CollectAll(jobs);
    PrintJobs(jobs, arguments->json);
    for (const v1::JobStatus& job : jobs.jobs()) {
      if (results.IsCollectable(job.record())) continue;
      if (unfinished->count() > 0)
        throw Error("job \"{}\" has no checkpoint", job.record().job().spec().name());
      throw Error(
          "only the jobs that have succeeded were collected. --unfinished takes the others' checkpoints.");
    }
    return 0;
  };
}

}  // namespace graft
