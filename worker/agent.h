#pragma once

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "graft/v1/worker.pb.h"
#include "rpc/connection_file.h"
#include "worker/activity.h"

namespace graft {

// Renews a rank's lease on a thread of its own, so that a slow pass or a loading base is not taken for death.
// While the coordinator is away it keeps trying, and the rank trains on. It ends the process if the
// coordinator finds the group hung or refuses the token, since the training thread may never come back.
class Agent {
 public:
  // `identity` has the group and the rank.
  Agent(ConnectionFile file, v1::HeartbeatRequest identity, const Activity& activity);

  // The newest reply that has not been taken.
  std::optional<v1::HeartbeatReply> TakeReply();
  // What the next heartbeats say. `busy` is whether the rank has anything that is not yet committed.
  void Report(const std::vector<v1::JobReport>& jobs, bool busy);

 private:
  void Run(const std::stop_token& stop);
  v1::HeartbeatRequest NextRequest();
  void Deliver(v1::HeartbeatReply reply);
  void EndureSilence(double seconds);

  ConnectionFile file_;
  const Activity& activity_;
  std::mutex mutex_;
  v1::HeartbeatRequest request_;
  std::optional<v1::HeartbeatReply> reply_;
  bool busy_ = false;
  std::optional<double> stop_asked_at_;
  std::jthread thread_;
};

}  // namespace graft
