#include "cli/client.h"
#include "cli/command.h"
#include "cli/summary.h"

namespace graft {

Action DefineStatus(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddWithJobs(command);
  const CLI::Option* all =
      command.add_flag("--all-users")->description("Show every user's jobs, as the administrator");
  return [=] {
    v1::Selection selection = Select(arguments->jobs);
    selection.set_all_users(all->count() > 0);
    PrintJobs(Client(arguments->ReadFile()).Status(selection), arguments->json);
    return 0;
  };
}

}  // namespace graft
