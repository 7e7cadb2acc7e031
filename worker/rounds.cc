#include "worker/rounds.h"

#include <algorithm>

#include "common/error.h"

namespace graft {

void Rounds::Report(v1::RoundReport report) {
  report.set_round(round_);
  group_.SendToOthers(report.SerializeAsString());
  reports_[group_.rank()] = std::move(report);
}

std::optional<std::vector<v1::RoundReport>> Rounds::TryFinish() {
  for (int rank = 0; rank < group_.size(); ++rank) {
    if (reports_[rank] || rank == group_.rank()) continue;
    const std::optional<std::string> message = group_.TryReceive(rank);
    if (!message) continue;
    v1::RoundReport& report = reports_[rank].emplace();
    if (!report.ParseFromString(*message) || report.round() != round_)
      throw Error("rank {} is out of step in round {}", rank, round_);
  }
  if (!std::ranges::all_of(reports_, [](const auto& report) { return report.has_value(); }))
    return std::nullopt;
  if (group_.HasPendingSends()) return std::nullopt;
  std::vector<v1::RoundReport> all;
  all.reserve(reports_.size());
  for (std::optional<v1::RoundReport>& report : reports_)
    all.push_back(std::exchange(report, std::nullopt).value_or(v1::RoundReport()));
  ++round_;
  return all;
}

}  // namespace graft
