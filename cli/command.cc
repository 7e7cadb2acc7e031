#include "cli/command.h"

#include <sys/prctl.h>

#include <cmath>
#include <csignal>

#include "common/error.h"

namespace graft {

void AddJsonFlag(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print one JSON document");
}

void AddJobFileArguments(CLI::App& command, std::string& file, std::string& base) {
  command.add_option("FILE", file, "A job file, in YAML or JSON")->required();
  command.add_option("--base", base, "A hub id or a folder, in place of the file's base");
}

void AddWithParentFlag(CLI::App& command) {
  command.add_flag_callback("--with-parent", [] { prctl(PR_SET_PDEATHSIG, SIGTERM); })->group("");
}

void AddDashboardOption(CLI::App& command, std::string& address) {
  command.add_option("--dashboard", address, "HOST:PORT for the dashboard and /metrics, or off")
      ->capture_default_str();
}

void AddHardwareOptions(CLI::App& command, HardwareOptions& options) {
  command.add_option("--device", options.device, "Where to compute")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
      ->capture_default_str();
  command
      .add_option("--threads", options.threads,
                  "CPU threads for each rank; by default its share of the cores")
      ->check(CLI::Range(1, 4096));
  // CLI11's own sizes take no fractions.
  std::map<std::string, double> units = {{"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = std::pow(1000, ++power);
    units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power);
  }
  command
      .add_option_function<double>(
          "--memory", [&options](double bytes) { options.memory_bytes = std::llround(bytes); },
          "The most device memory for each rank, such as 10.5GB")
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->check(CLI::Range(0.0, 1e18).description(""))
      ->type_name("SIZE");
}

void AddDurationOption(CLI::App& command, const std::string& name, double& seconds,
                       const std::string& description) {
  const std::map<std::string, double> units = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  command.add_option(name, seconds, description)
      ->transform(CLI::AsNumberWithUnit(units).description(""))
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("TIME");
}

void ClusterArguments::AddTo(CLI::App& command) {
  command.add_option("--cluster", path, "A connection file")->envname("GRAFT_CLUSTER");
  AddJsonFlag(command, json);
}

CLI::Option* ClusterArguments::AddWithJobs(CLI::App& command) {
  AddTo(command);
  return command.add_option("JOB", jobs, "A job's id or name, or a submission's id");
}

ConnectionFile ClusterArguments::ReadFile() const {
  if (path.empty())
    throw InputError(
        "no cluster is named. Pass --cluster FILE or set GRAFT_CLUSTER; graft train needs neither.");
  return ConnectionFile::Read(path);
}

}  // namespace graft
