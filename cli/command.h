#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <string>

#include "rpc/connection_file.h"
#include "worker/hardware.h"

namespace graft {

// Runs a command once its arguments are parsed, and returns the exit status.
using Action = std::function<int()>;

// Each declares a command's arguments. They are in commands/, and main.cc lists them.
Action DefineTrain(CLI::App& command);
Action DefineCheck(CLI::App& command);
Action DefineFetch(CLI::App& command);
Action DefineGenerate(CLI::App& command);
Action DefineEval(CLI::App& command);
Action DefineExport(CLI::App& command);
Action DefineInspect(CLI::App& command);
Action DefineDoctor(CLI::App& command);
Action DefineBench(CLI::App& command);
Action DefineCoordinator(CLI::App& command);
Action DefineWorker(CLI::App& command);
Action DefineSubmit(CLI::App& command);
Action DefineStatus(CLI::App& command);
Action DefineWatch(CLI::App& command);
Action DefineDashboard(CLI::App& command);
Action DefineCompletion(CLI::App& command);
Action DefineWait(CLI::App& command);
Action DefineCollect(CLI::App& command);
Action DefineLogs(CLI::App& command);
Action DefineCancel(CLI::App& command);
Action DefinePause(CLI::App& command);
Action DefineResume(CLI::App& command);
Action DefineDelete(CLI::App& command);
Action DefineWorkers(CLI::App& command);
Action DefineDrain(CLI::App& command);
Action DefineToken(CLI::App& command);
Action DefineBackup(CLI::App& command);
Action DefineRecover(CLI::App& command);

// Arguments that several commands share.

void AddJsonFlag(CLI::App& command, bool& json);
void AddJobFileArguments(CLI::App& command, std::string& file, std::string& base);
// For a server that another program starts: it is told to stop when that program ends.
void AddWithParentFlag(CLI::App& command);
void AddDashboardOption(CLI::App& command, std::string& address);
void AddHardwareOptions(CLI::App& command, HardwareOptions& options);
// Takes "90", "90s", "15m" or "2h".
void AddDurationOption(CLI::App& command, const std::string& name, double& seconds,
                       const std::string& description);

struct ClusterArguments {
  // Adds --cluster and --json.
  void AddTo(CLI::App& command);
  // Adds those, and any number of JOBs.
  CLI::Option* AddWithJobs(CLI::App& command);
  ConnectionFile ReadFile() const;

  std::string path;
  bool json = false;
  std::vector<std::string> jobs;
};

}  // namespace graft
