#include <limits>

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "common/clock.h"
#include "common/text.h"

namespace graft {

Action DefineWait(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  const auto timeout = std::make_shared<double>(std::numeric_limits<double>::infinity());
  arguments->AddWithJobs(command);
  AddDurationOption(command, "--timeout", *timeout, "Give up after this long. The jobs go on");
  return [=] {
    Client client(arguments->ReadFile());
    const double deadline = SteadySeconds() + *timeout;
    const v1::JobList jobs = FollowJobs(client, Select(arguments->jobs, true),
                                        [&](const v1::JobList&) { return SteadySeconds() < deadline; });
    PrintJobs(jobs, arguments->json);
    if (!AllEnded(jobs)) throw Error("timed out after {}. The jobs go on.", Duration(*timeout));
    return ExitStatusOf(jobs);
  };
}

}  // namespace graft
