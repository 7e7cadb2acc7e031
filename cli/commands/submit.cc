#include "cli/command.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/summary.h"

namespace graft {
namespace {

struct SubmitArguments {
  ClusterArguments cluster;
  std::string file, base;
  Path out;
  bool wait = false;
  bool keep_going = false;
};

int SubmitFile(const SubmitArguments& arguments) {
  Client client(arguments.cluster.ReadFile());
  const JobFile file(arguments.file, arguments.base);
  Bases bases(file, WeightAccess::kOnlyIfCached);
  const v1::Submission submission = client.Submit(file, bases, arguments.keep_going);
  for (const std::string& refusal : submission.refusals())
    fmt::print(stderr, "graft: left out: {}\n", Printable(refusal));
  if (!arguments.cluster.json) fmt::print("{}\n", submission.id());
  std::fflush(stdout);

  const bool waits = arguments.wait || !arguments.out.empty();
  const v1::JobList jobs =
      FollowJobs(client, Select({submission.id()}), [&](const v1::JobList&) { return waits; });
  if (!arguments.out.empty()) ResultFolder(client, arguments.out).CollectAll(jobs);
  if (arguments.cluster.json) {
    Json summary = Summary(jobs);
    summary["submission"] = submission.id();
    summary["refused"] = std::vector(std::from_range, submission.refusals());
    fmt::print("{}\n", Dump(summary, 2));
  } else if (waits) {
    PrintJobs(jobs, false);
  }
  if (!submission.refusals().empty()) return 2;
  return waits ? ExitStatusOf(jobs) : 0;
}

}  // namespace

Action DefineSubmit(CLI::App& command) {
  const auto arguments = std::make_shared<SubmitArguments>();
  AddJobFileArguments(command, arguments->file, arguments->base);
  command.add_flag("--wait", arguments->wait, "Show progress until the jobs end");
  command.add_option("--out", arguments->out, "Wait, then collect the results into this folder");
  command.add_flag("--keep-going", arguments->keep_going, "Queue the valid jobs even if others are refused");
  arguments->cluster.AddTo(command);
  return [=] { return SubmitFile(*arguments); };
}

}  // namespace graft
