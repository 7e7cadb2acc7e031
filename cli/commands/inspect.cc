#include "checkpoints/base_files.h"
#include "checkpoints/checkpoint.h"
#include "cli/command.h"
#include "cli/table.h"
#include "common/json.h"
#include "proto/json.h"

namespace graft {
namespace {

int Inspect(const Path& path, bool as_json) {
  const Checkpoint checkpoint = ReadCheckpoint(path);
  const v1::Progress& progress = checkpoint.progress;
  Json report = {{"format_version", checkpoint.format_version},
                 {"verified", true},
                 {"id", checkpoint.job.id()},
                 {"name", checkpoint.job.spec().name()},
                 {"base", AsJson(checkpoint.job.base())},
                 {"spec", AsJson(checkpoint.job.spec())},
                 {"step", progress.step()},
                 {"steps", checkpoint.job.steps()},
                 {"position", progress.position()},
                 {"tokens", progress.tokens()},
                 {"loss", progress.loss()},
                 {"eval", progress.has_eval() ? AsJson(progress.eval()) : Json()},
                 {"parameters", checkpoint.first_moments.size()},
                 {"fixed_values", checkpoint.weights.size() - checkpoint.first_moments.size()}};
  if (as_json) {
    for (const Parameter& parameter : checkpoint.parameters)
      report["tensors"][parameter.name] = {parameter.rows, parameter.columns};
    fmt::print("{}\n", Dump(report, 2));
    return 0;
  }
  const v1::Base& base = checkpoint.job.base();
  std::vector<TableRow> rows = {
      {"job", fmt::format("{} ({})", checkpoint.job.spec().name(), checkpoint.job.id())},
      {"base", fmt::format("{}, {}, fingerprint {:.12}", BaseFiles::PinnedName(base), base.quantization(),
                           base.fingerprint())},
      {"trained",
       fmt::format("{} of {} updates, {} examples, loss {:.4f}{}", progress.step(), checkpoint.job.steps(),
                   progress.position(), progress.loss(),
                   progress.has_eval() ? fmt::format(", held-out {:.4f}", progress.eval().loss()) : "")},
      {"weights", fmt::format("{} trained and {} fixed, in {} tensors", Dump(report["parameters"]),
                              Dump(report["fixed_values"]), checkpoint.parameters.size())}};
  for (const char* section : {"data", "method", "train"})
    rows.push_back({section, Dump(report["spec"][section])});
  rows.push_back(
      {"file", fmt::format("format version {}, every checksum verified", checkpoint.format_version)});
  PrintTable(rows);
  return 0;
}

}  // namespace

Action DefineInspect(CLI::App& command) {
  struct Arguments {
    Path adapter;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  command.add_option("ADAPTER", arguments->adapter, "An adapter.h5")->required();
  AddJsonFlag(command, arguments->json);
  return [=] { return Inspect(arguments->adapter, arguments->json); };
}

}  // namespace graft
