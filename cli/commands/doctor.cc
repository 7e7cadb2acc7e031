#include "worker/doctor.h"

#include "cli/command.h"
#include "cli/table.h"
#include "common/json.h"

namespace graft {

Action DefineDoctor(CLI::App& command) {
  const auto hardware = std::make_shared<HardwareOptions>();
  const auto json = std::make_shared<bool>(false);
  AddHardwareOptions(command, *hardware);
  AddJsonFlag(command, *json);
  return [=] {
    Examine(*hardware, [&](const Findings& findings) {
      Json report = {{"graft", GRAFT_VERSION}};
      std::vector<TableRow> rows = {{"graft", GRAFT_VERSION}};
      for (const auto& [subject, finding] : findings) {
        report[subject] = finding;
        rows.push_back({subject, finding});
      }
      *json ? fmt::print("{}\n", Dump(report, 2)) : PrintTable(rows);
      std::fflush(stdout);
    });
    return 0;
  };
}

}  // namespace graft
