#include "worker/agent.h"

#include <cstdlib>

#include "common/clock.h"
#include "common/log.h"
#include "common/signals.h"
#include "graft/v1/worker.grpc.pb.h"
#include "rpc/connection.h"

namespace graft {
namespace {

constexpr double kHeartbeatTimeoutSeconds = 3;
constexpr double kRetrySeconds = 0.25;
constexpr double kGraceSeconds = 25;  // Slurm kills 30 s after its SIGTERM.

[[noreturn]] void Quit(int status, std::string_view why) {
  LogWarning("exiting: {}", why);
  std::_Exit(status);
}

}  // namespace

Agent::Agent(ConnectionFile file, v1::HeartbeatRequest identity, const Activity& activity)
    : file_(std::move(file)),
      activity_(activity),
      request_(std::move(identity)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

std::optional<v1::HeartbeatReply> Agent::TakeReply() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(reply_, std::nullopt);
}

void Agent::Report(const std::vector<v1::JobReport>& jobs, bool busy) {
  const std::scoped_lock lock(mutex_);
  request_.mutable_jobs()->Assign(jobs.begin(), jobs.end());
  busy_ = busy;
}

v1::HeartbeatRequest Agent::NextRequest() {
  const std::scoped_lock lock(mutex_);
  if (StopSignalCount() > 0 && !stop_asked_at_) stop_asked_at_ = SteadySeconds();
  request_.set_activity(activity_);
  request_.set_wants_to_leave(stop_asked_at_.has_value());
  return request_;
}

void Agent::Deliver(v1::HeartbeatReply reply) {
  if (reply.abort()) Quit(1, "the coordinator saw no progress on this group");
  const std::scoped_lock lock(mutex_);
  reply_ = std::move(reply);
}

// With no coordinator to say so, a rank that should leave must decide for itself.
void Agent::EndureSilence(double seconds) {
  const std::scoped_lock lock(mutex_);
  if (stop_asked_at_) {
    if (!busy_ && request_.group().ranks() == 1) reply_.emplace().set_leave(true);
    if (SteadySeconds() - *stop_asked_at_ > kGraceSeconds)
      Quit(1, "told to stop, and the coordinator is not there to take checkpoints");
  }
  const double patience = request_.group().exit_when_idle_seconds();
  if (patience > 0 && !busy_ && seconds > patience + kGraceSeconds)
    Quit(1, "idle, and the coordinator cannot be reached");
}

void Agent::Run(const std::stop_token& stop) {
  const Connection connection(file_);
  v1::Workers::Stub stub(connection.channel());
  std::optional<double> silent_since;
  while (!stop.stop_requested()) {
    try {
      const v1::HeartbeatReply reply =
          connection.Call(stub, &v1::Workers::Stub::Heartbeat, NextRequest(), kHeartbeatTimeoutSeconds);
      if (std::exchange(silent_since, std::nullopt)) LogInfo("the coordinator is back");
      Deliver(reply);
      Sleep(reply.next_heartbeat_seconds());
    } catch (const InputError& error) {
      Quit(2, error.what());
    } catch (const Error& error) {
      if (!silent_since) LogWarning("{}. Trying on.", error.what());
      silent_since = silent_since.value_or(SteadySeconds());
      EndureSilence(SteadySeconds() - *silent_since);
      Sleep(kRetrySeconds);
    }
  }
}

}  // namespace graft
