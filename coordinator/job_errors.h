#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "common/error_list.h"
#include "graft/v1/job.pb.h"

namespace graft {

// The planning errors of one job file's jobs.
class JobErrors {
 public:
  // Runs `plan`, and records any InputError under `location`. It skips a job whose error would only repeat an
  // earlier one: a job that needs a failed job, is in its sweep, or has data that has failed repeatedly.
  void TryPlan(const std::string& location, const v1::JobSpec& spec, const std::function<void()>& plan);

  void ThrowIfAny() const { errors_.ThrowIfAny(); }

 private:
  bool RepeatsEarlierError(const v1::JobSpec& spec) const;

  ErrorList errors_;
  std::set<std::string> failed_jobs_, failed_sweeps_;
  // By serialized DataSpec, the causes of the jobs that failed. Failed data is not cached, and may take
  // minutes.
  std::map<std::string, std::multiset<std::string>> causes_by_data_;
};

}  // namespace graft
