#include <csignal>

#include "cli/command.h"
#include "cli/table.h"
#include "common/text.h"
#include "rpc/connection.h"

namespace graft {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

struct Command {
  const char* group;
  const char* name;
  Action (*define)(CLI::App&);
  const char* summary;
  const char* example;
};

const std::vector<Command>& Commands() {
  constexpr const char* kHere = "On this machine";
  constexpr const char* kJobs = "Jobs on a cluster";
  constexpr const char* kCluster = "Running a cluster";
  static const std::vector<Command> kCommands = {
      {kHere, "train", DefineTrain, "Train a job file's adapters, or go on where it stopped",
       "jobs.yaml --out out"},
      {kHere, "check", DefineCheck, "Validate a job file and show what would be trained", "jobs.yaml"},
      {kHere, "generate", DefineGenerate, "Continue or label inputs with adapters or a base",
       "--adapter out/dates/adapter.h5 --prompt '3 May 2021'"},
      {kHere, "eval", DefineEval, "Score adapters on held-out data, beside prompting the base",
       "jobs.yaml --adapters out --compare zero-shot few-shot"},
      {kHere, "export", DefineExport, "Convert an adapter for other tools",
       "out/dates/adapter.h5 --format merged --out model"},
      {kHere, "inspect", DefineInspect, "Verify a checkpoint and show what it holds", "out/dates/adapter.h5"},
      {kHere, "fetch", DefineFetch, "Download a base ahead of time", "HuggingFaceTB/SmolLM2-135M-Instruct"},
      {kHere, "doctor", DefineDoctor, "Test this machine's devices and collectives", "--device cuda"},
      {kHere, "bench", DefineBench, "Time training on random weights", "--shape qwen3-0.6b --jobs 4"},
      {kHere, "completion", DefineCompletion, "Print a shell's completion script",
       "bash > ~/.local/share/bash-completion/completions/graft"},
      {kJobs, "submit", DefineSubmit, "Upload a job file's data and queue its jobs", "jobs.yaml --out out"},
      {kJobs, "status", DefineStatus, "Show jobs", "dates"},
      {kJobs, "watch", DefineWatch, "Show jobs live, with their loss curves", "dates"},
      {kJobs, "dashboard", DefineDashboard, "Print a link that signs you in to the dashboard",
       "--cluster ada.json"},
      {kJobs, "wait", DefineWait, "Show progress until jobs end", "--timeout 2h"},
      {kJobs, "collect", DefineCollect, "Download results", "dates --best --out out"},
      {kJobs, "logs", DefineLogs, "Show what has happened to jobs", "dates"},
      {kJobs, "cancel", DefineCancel, "Stop jobs", "dates"},
      {kJobs, "pause", DefinePause, "Save jobs and take them off their workers", "dates"},
      {kJobs, "resume", DefineResume, "Queue paused, failed or cancelled jobs again", "dates"},
      {kJobs, "delete", DefineDelete, "Remove jobs that have ended, with their results", "dates"},
      {kCluster, "coordinator", DefineCoordinator, "Serve a cluster",
       "--state /var/lib/graft --listen 0.0.0.0:7070"},
      {kCluster, "worker", DefineWorker, "Be one rank of a worker group", "--cluster worker.json"},
      {kCluster, "workers", DefineWorkers, "Show the worker groups", "--cluster admin.json"},
      {kCluster, "drain", DefineDrain, "Have groups save their jobs and exit", "--all"},
      {kCluster, "token", DefineToken, "Give and take away access", "create ada --out ada.json"},
      {kCluster, "backup", DefineBackup, "Copy a running coordinator's state", "--out /backup/graft"},
      {kCluster, "recover", DefineRecover, "Rebuild lost job records from the checkpoints",
       "--state /var/lib/graft"},
  };
  return kCommands;
}

int RunProgram(int count, char** words) {
  CLI::App program("graft trains many adapters at once on one frozen, quantized model.", "graft");
  program.set_version_flag("--version", "graft " GRAFT_VERSION);
  program.require_subcommand(1);
  std::map<std::string, Action> actions;
  std::vector<std::string> names;
  for (const Command& entry : Commands()) {
    CLI::App& command = *program.add_subcommand(entry.name, entry.summary);
    actions[entry.name] = entry.define(command);
    command.group(entry.group)->footer(fmt::format("Example:\n  graft {} {}", entry.name, entry.example));
    names.emplace_back(entry.name);
  }
  if (count == 1) {
    fmt::print(stderr, "{}", program.help());
    return kBadInput;
  }
  if (words[1][0] != '-' && !actions.contains(words[1])) {
    throw InputError("there is no command \"{}\".{} graft --help lists them.", words[1],
                     Suggestion(words[1], names));
  }
  try {
    program.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : kBadInput;
  }
  return actions.at(program.get_subcommands()[0]->get_name())();
}

}  // namespace
}  // namespace graft

int main(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit should fail one write, not end the process.
  graft::StartGrpc();
  int status = graft::kFailed;
  try {
    status = graft::RunProgram(count, words);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "graft: %s\n", graft::Printable(error.what()).c_str());
    if (dynamic_cast<const graft::InputError*>(&error) != nullptr) status = graft::kBadInput;
  }
  std::fflush(nullptr);
  std::quick_exit(status);  // gRPC's threads still run, so OpenSSL must not clean up under them.
}
