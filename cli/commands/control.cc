// cancel, pause, resume and delete, which differ only in their action.

#include "cli/client.h"
#include "cli/command.h"
#include "cli/summary.h"
#include "common/clock.h"

namespace graft {
namespace {

// So that what is printed, and whatever the user does next, sees a paused job's last step.
v1::JobList AwaitSaves(Client& client, v1::JobList jobs) {
  constexpr double kPatienceSeconds = 30;
  std::vector<std::string> ids;
  for (const v1::JobStatus& job : jobs.jobs()) ids.push_back(job.record().job().id());
  const auto saving = [](const v1::JobStatus& job) { return job.record().placement().releasing(); };
  for (const double start = SteadySeconds();
       std::ranges::any_of(jobs.jobs(), saving) && SteadySeconds() - start < kPatienceSeconds;) {
    Sleep(0.05);
    jobs = client.Status(Select(ids));
  }
  return jobs;
}

Action DefineControl(CLI::App& command, v1::ControlRequest::Action action) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddWithJobs(command)->required();
  return [=] {
    Client client(arguments->ReadFile());
    const v1::JobList jobs = client.Control(arguments->jobs, action);
    if (action == v1::ControlRequest::ACTION_DELETE && !arguments->json) {
      for (const v1::JobStatus& job : jobs.jobs())
        fmt::print("deleted {} ({})\n", job.record().job().spec().name(), job.record().job().id());
    } else {
      PrintJobs(action == v1::ControlRequest::ACTION_PAUSE ? AwaitSaves(client, jobs) : jobs,
                arguments->json);
    }
    return 0;
  };
}

}  // namespace

Action DefineCancel(CLI::App& command) { return DefineControl(command, v1::ControlRequest::ACTION_CANCEL); }
Action DefinePause(CLI::App& command) { return DefineControl(command, v1::ControlRequest::ACTION_PAUSE); }
Action DefineResume(CLI::App& command) { return DefineControl(command, v1::ControlRequest::ACTION_RESUME); }
Action DefineDelete(CLI::App& command) { return DefineControl(command, v1::ControlRequest::ACTION_DELETE); }

}  // namespace graft
