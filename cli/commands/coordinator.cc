#include "coordinator/coordinator.h"

#include "cli/command.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/signals.h"

namespace graft {

Action DefineCoordinator(CLI::App& command) {
  const auto options = std::make_shared<CoordinatorOptions>();
  command
      .add_option("--state", options->folder, "The folder for jobs, data, checkpoints and connection files")
      ->required();
  command.add_option("--listen", options->listen, "HOST:PORT. Port 0 picks a free one, and keeps it")
      ->capture_default_str();
  command.add_option("--advertise", options->advertise, "The host by which others reach this machine");
  AddWithParentFlag(command);
  AddDashboardOption(command, options->dashboard);
  AddDurationOption(command, "--lease", options->cluster.lease_seconds,
                    "How long a silent worker keeps its jobs (10s)");
  AddDurationOption(command, "--stall", options->cluster.stall_seconds,
                    "How long a job may make no progress before its group is ended (5m)");
  return [=] {
    if (options->cluster.lease_seconds < 1 || options->cluster.stall_seconds < 1)
      throw InputError("--lease and --stall must be at least 1s");
    RaiseOpenFileLimit();
    CatchStopSignals();
    const Coordinator coordinator(*options);
    LogInfo("listening at {}. Connect with {} or {}", coordinator.address(),
            coordinator.admin_file().string(), coordinator.worker_file().string());
    if (!coordinator.dashboard_url().empty())
      LogInfo("the dashboard is at {}. graft dashboard prints a link that signs you in",
              coordinator.dashboard_url());
    while (StopSignalCount() == 0) Sleep(0.1);
    return 0;
  };
}

}  // namespace graft
