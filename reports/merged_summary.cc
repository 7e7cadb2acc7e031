#include "reports/merged_summary.h"

#include <algorithm>
#include <map>
#include <set>

namespace graft {

MergedSummary::MergedSummary(const std::string& earlier_summary, const v1::JobList& collected) {
  std::map<std::string, size_t> earlier_index_by_name;
  if (!earlier_summary.empty()) {
    const Json earlier = ParseJson(earlier_summary, kSummaryFile);
    ReadingJson(kSummaryFile, [&] {
      earlier_train_seconds_ = earlier.at("train_seconds");
      earlier_sweeps_ = earlier.at("sweeps");
      for (const Json& entry : earlier.at("jobs")) {
        if (earlier_index_by_name.emplace(entry.at("name").get<std::string>(), entries_.size()).second)
          entries_.push_back(entry);
      }
    });
  }
  const Json summary = Summary(collected);
  for (const Json& entry : summary.at("jobs")) {
    if (const auto earlier = earlier_index_by_name.extract(entry.at("name").get<std::string>())) {
      entries_[earlier.mapped()] = entry;
    } else {
      entries_.push_back(entry);
    }
  }
}

std::vector<std::string> MergedSummary::ListJobIds() const {
  std::vector<std::string> ids;
  ReadingJson(kSummaryFile, [&] {
    for (const Json& entry : entries_) ids.push_back(entry.at("id").get<std::string>());
  });
  return ids;
}

Json MergedSummary::ToJson(const v1::JobList& known_jobs) const {
  Json summary = Summary(known_jobs);
  const bool has_unknown_jobs = summary["jobs"].size() < entries_.size();
  summary["jobs"] = entries_;
  ReadingJson(kSummaryFile, [&] {
    int64_t token_count = 0;
    for (const Json& entry : entries_) token_count += entry.at("tokens").get<int64_t>();
    summary["tokens"] = token_count;
    if (!has_unknown_jobs) return;

    summary["train_seconds"] = std::max(earlier_train_seconds_, summary["train_seconds"].get<double>());
    std::set<std::string> sweep_names;
    for (const Json& sweep : summary["sweeps"]) sweep_names.insert(sweep.at("name").get<std::string>());
    for (const Json& sweep : earlier_sweeps_) {
      if (!sweep_names.contains(sweep.at("name").get<std::string>())) summary["sweeps"].push_back(sweep);
    }
  });
  return summary;
}

}  // namespace graft
