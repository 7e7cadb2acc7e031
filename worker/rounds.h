#pragma once

#include <optional>
#include <vector>

#include "graft/v1/worker.pb.h"
#include "worker/communicator.h"

namespace graft {

// Keeps a group's ranks in step on their sharded jobs. In a round every rank does its share of every such job
// and sends a report. Once a rank has all the reports it knows just what the others know: which gradients to
// sum, which jobs have failed, and rank 0's plan for the next round. So collectives cannot mismatch, and
// until then the rank is free to train its other jobs.
class Rounds {
 public:
  explicit Rounds(Communicator& group) : group_(group), reports_(group.size()) {}

  bool reported() const { return reports_[group_.rank()].has_value(); }
  void Report(v1::RoundReport report);

  // Every rank's report, by rank, if all are in and this rank's has been delivered. That begins the
  // next round, and the caller may then block in a collective.
  std::optional<std::vector<v1::RoundReport>> TryFinish();

 private:
  Communicator& group_;
  int64_t round_ = 0;
  std::vector<std::optional<v1::RoundReport>> reports_;
};

}  // namespace graft
