#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"
#include "common/json.h"

namespace graft {

Action DefineLogs(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddWithJobs(command);
  return [=] {
    v1::Selection selection = Select(arguments->jobs, true);
    selection.set_with_events(true);
    const v1::JobList list = Client(arguments->ReadFile()).Status(selection);
    Json jobs = Json::array();
    std::vector<TableRow> rows;
    for (const v1::JobStatus& status : list.jobs()) {
      const v1::Job& job = status.record().job();
      Json events = Json::array();
      for (const v1::Event& event : status.record().events()) {
        events.push_back({{"time", event.time()}, {"text", event.text()}});
        rows.push_back({LocalTime(event.time()), job.spec().name(), event.text()});
      }
      jobs.push_back({{"id", job.id()}, {"name", job.spec().name()}, {"events", events}});
    }
    arguments->json ? fmt::print("{}\n", Dump({{"jobs", jobs}}, 2)) : PrintTable(rows);
    return 0;
  };
}

}  // namespace graft
