#include "worker/worker.h"

#include <sys/prctl.h>

#include <csignal>

#include "cli/command.h"
#include "common/log.h"

namespace graft {

Action DefineWorker(CLI::App& command) {
  struct Arguments {
    ClusterArguments cluster;
    WorkerOptions worker;
    bool supervised = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  WorkerOptions& worker = arguments->worker;
  command.add_option("--cluster", arguments->cluster.path, "The coordinator's worker.json")
      ->envname("GRAFT_CLUSTER");
  auto* base = command.add_option(
      "--base", worker.bases, "Load only this base, a hub id or a folder. Repeat it to allow teachers too");
  command
      .add_option("--allow-folder", worker.base_folders,
                  "Load the bases that jobs name inside this folder, as well as the hub's")
      ->check(CLI::ExistingDirectory)
      ->excludes(base);
  AddWithParentFlag(command);
  AddHardwareOptions(command, worker.hardware);
  AddDurationOption(command, "--exit-when-idle", worker.exit_when_idle_seconds,
                    "Leave after this long with no job");
  command
      .add_flag("--supervised", arguments->supervised,
                "For graft train: log only warnings, and die with mpirun")
      ->group("");
  return [arguments, &command] {
    if (arguments->supervised) {
      SetLogLevel(LogLevel::kWarning);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    double& patience = arguments->worker.exit_when_idle_seconds;
    if (command.count("--exit-when-idle") > 0) patience = std::max(patience, 0.001);  // 0 would mean never.
    arguments->worker.cluster = arguments->cluster.ReadFile();
    RunWorker(arguments->worker);
    return 0;
  };
}

}  // namespace graft
