#include "cli/command.h"
#include "cli/summary.h"
#include "coordinator/desk.h"
#include "coordinator/recovery.h"
#include "coordinator/tokens.h"

namespace graft {

Action DefineRecover(CLI::App& command) {
  const auto state_directory = std::make_shared<Path>();
  const auto json = std::make_shared<bool>(false);
  command
      .add_option("--state", *state_directory,
                  "A coordinator's state directory, or DIR/.graft of graft train")
      ->required();
  AddJsonFlag(command, *json);
  return [=] {
    if (!is_directory(*state_directory / "checkpoints"))
      throw InputError("--state {} is not a state directory: it has no checkpoints/",
                       state_directory->string());
    State state(*state_directory, {});
    v1::Token administrator;
    administrator.set_role(kAdminRole);
    PrintJobs(Desk(state).FindJobs(administrator, RebuildJobRecords(state)), *json);
    return 0;
  };
}

}  // namespace graft
