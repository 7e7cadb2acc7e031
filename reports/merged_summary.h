#pragma once

#include <string>
#include <vector>

#include "reports/summary.h"

namespace graft {

inline constexpr const char* kSummaryFile = "summary.json";

// The summary.json of an output directory that several collections share.
class MergedSummary {
 public:
  // `earlier_summary` is the directory's summary.json, or empty. Each job in `collected` replaces its entry
  // of the same name. Throws InputError if `earlier_summary` is not a summary.
  MergedSummary(const std::string& earlier_summary, const v1::JobList& collected);

  std::vector<std::string> ListJobIds() const;
  // `known_jobs` are those of ListJobIds() that the coordinator has. They give the leaderboards and the time.
  Json ToJson(const v1::JobList& known_jobs) const;

 private:
  Json entries_ = Json::array();
  Json earlier_sweeps_ = Json::array();
  double earlier_train_seconds_ = 0;
};

}  // namespace graft
