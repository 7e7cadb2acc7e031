// workers and drain, which both list worker groups.

#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"
#include "common/text.h"
#include "reports/summary.h"

namespace graft {
namespace {

void PrintGroups(const v1::GroupList& list, bool as_json) {
  std::vector<TableRow> rows = {{"GROUP", "RANK", "HOST", "DEVICE", "JOBS", "MEMORY BOOKED", "TOKENS/S", ""}};
  for (const v1::GroupStatus& group : list.groups()) {
    for (const v1::RankStatus& rank : group.ranks()) {
      const v1::RankInfo& info = rank.info();
      rows.push_back({group.info().id(), std::to_string(info.rank()), info.host(), info.device(),
                      std::to_string(rank.jobs()),
                      ByteSize(rank.booked_bytes()) + " of " + ByteSize(info.memory_bytes()),
                      fmt::format("{:.0f}", rank.tokens_per_second()), group.draining() ? "leaving" : ""});
    }
  }
  as_json ? fmt::print("{}\n", Dump(Summary(list), 2)) : PrintTable(rows);
}

}  // namespace

Action DefineWorkers(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->AddTo(command);
  return [=] {
    PrintGroups(Client(arguments->ReadFile()).Call(&v1::Jobs::Stub::ListWorkers, v1::Nothing()),
                arguments->json);
    return 0;
  };
}

Action DefineDrain(CLI::App& command) {
  const auto arguments = std::make_shared<ClusterArguments>();
  const auto groups = std::make_shared<std::vector<std::string>>();
  arguments->AddTo(command);
  CLI::Option* named = command.add_option("GROUP", *groups, "A group's id, from graft workers");
  const CLI::Option* all = command.add_flag("--all")->description("Drain every group")->excludes(named);
  return [=] {
    if (groups->empty() && all->count() == 0) throw InputError("name the groups to drain, or pass --all");
    v1::DrainRequest request;
    request.mutable_groups()->Assign(groups->begin(), groups->end());
    PrintGroups(Client(arguments->ReadFile()).Call(&v1::Admin::Stub::Drain, request), arguments->json);
    return 0;
  };
}

}  // namespace graft
