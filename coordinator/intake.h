#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "coordinator/planner.h"
#include "coordinator/state.h"
#include "job_file/parse.h"

namespace graft {

// Takes submissions in: tokenizes and plans on the caller's thread, then queues in one step. Data that was
// prepared before is not prepared again. Any thread may call it.
class Intake {
 public:
  explicit Intake(State& state) : state_(state) {}

  // Throws InputError, having queued nothing, unless every job is valid or the request says to keep going.
  v1::Submission Submit(const std::string& owner, const v1::SubmitRequest& request);

 private:
  class Draft;

  std::optional<DataSummary> Recall(const std::string& owner, const std::string& key);
  void Remember(const std::string& key, const DataSummary& summary);

  State& state_;
  std::mutex mutex_;
  std::map<std::string, DataSummary> prepared_;
};

}  // namespace graft
