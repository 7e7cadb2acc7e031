// Loads a running coordinator with simulated ranks and a long queue, then times submit and status.
//
//   build/graft_scale STATE_FOLDER JOB_FILE
//
// The ranks send real heartbeats over gRPC, each on its own connection, and hold their jobs for ever.

#include <algorithm>
#include <thread>

#include "cli/client.h"
#include "common/clock.h"
#include "graft/v1/worker.grpc.pb.h"

namespace graft {
namespace {

constexpr int kGroups = 125;
constexpr int kRanksInGroup = 8;
constexpr int kJobsOnRank = 8;
constexpr int kQueuedJobs = 100'000;
constexpr int kSamples = 500;

void SimulateGroup(const std::stop_token& stop, const ConnectionFile& file,
                   const v1::HeartbeatRequest& request) {
  std::vector<Connection> connections;
  std::vector<v1::HeartbeatRequest> requests(kRanksInGroup, request);
  for (int rank = 0; rank < kRanksInGroup; ++rank) {
    connections.emplace_back(file);
    requests[rank].mutable_rank()->set_rank(rank);
  }
  for (int beat = 0; !stop.stop_requested(); ++beat) {
    const Connection& connection = connections[beat % kRanksInGroup];
    v1::HeartbeatRequest& own = requests[beat % kRanksInGroup];
    own.set_activity(beat);
    v1::Workers::Stub stub(connection.channel());
    try {
      const v1::HeartbeatReply reply = connection.Call(stub, &v1::Workers::Stub::Heartbeat, own);
      own.clear_jobs();
      for (const v1::Assignment& assignment : reply.assignments())
        *own.add_jobs()->mutable_attempt() = assignment.attempt();
      Sleep(reply.next_heartbeat_seconds() / kRanksInGroup);
    } catch (const Unavailable&) {
      Sleep(0.25);
    }
  }
}

void ReportLatency(const char* name, const std::function<void()>& call) {
  std::vector<double> milliseconds(kSamples);
  for (double& sample : milliseconds) {
    const double start = SteadySeconds();
    call();
    sample = (SteadySeconds() - start) * 1e3;
    Sleep(0.005);
  }
  std::ranges::sort(milliseconds);
  fmt::print("{}: median {:.1f} ms, 99th percentile {:.1f} ms\n", name, milliseconds[kSamples / 2],
             milliseconds[kSamples * 99 / 100]);
}

void MeasureScale(const Path& state, const Path& job_file) {
  Client client(ConnectionFile::Read(state / "admin.json"));
  JobFile single(job_file, "");
  single.jobs.resize(1);
  Bases bases(single);
  JobFile bulk = single;
  bulk.jobs.resize(1000, single.jobs[0]);
  for (size_t i = 0; i < bulk.jobs.size(); ++i) bulk.jobs[i].spec.set_name(fmt::format("job-{}", i));
  const double start = SteadySeconds();
  for (int count = 0; count < kQueuedJobs + kGroups * kRanksInGroup * kJobsOnRank; count += 1000)
    client.Submit(bulk, bases, false);
  fmt::print("queued in {:.0f} s\n", SteadySeconds() - start);

  const v1::MemoryNeeds needs = client.Status(Select({"job-0"})).jobs(0).record().needs(0);
  v1::HeartbeatRequest request;
  request.mutable_group()->set_ranks(kRanksInGroup);
  request.mutable_group()->add_base_fingerprints(bases.own().files().base().fingerprint());
  request.mutable_rank()->set_memory_bytes(needs.base_bytes() + needs.pass_bytes() +
                                           kJobsOnRank * needs.state_bytes());
  std::vector<std::jthread> groups;
  for (int group = 0; group < kGroups; ++group) {
    request.mutable_group()->set_id(fmt::format("simulated-{}", group));
    groups.emplace_back(SimulateGroup, ConnectionFile::Read(state / "worker.json"), request);
    Sleep(0.05);
  }
  Sleep(12);  // Longer than a lease.

  ReportLatency("submit of one job", [&] { client.Submit(single, bases, false); });
  ReportLatency("status of one job", [&] { client.Status(Select({"job-7"})); });
  ReportLatency("status of the newest 200", [&] { client.Status({}); });
  int ranks = 0;
  int running = 0;
  const v1::GroupList list = client.Call(&v1::Jobs::Stub::ListWorkers, v1::Nothing());
  for (const v1::GroupStatus& group : list.groups()) {
    ranks += group.ranks_size();
    for (const v1::RankStatus& rank : group.ranks()) running += rank.jobs();
  }
  const v1::JobList newest = client.Status({});
  fmt::print("{} ranks, {} jobs running, {} queued\n", ranks, running,
             newest.omitted() + newest.jobs_size() - running);
}

}  // namespace
}  // namespace graft

int main(int count, char** words) {
  if (count != 3) {
    std::fputs("usage: graft_scale STATE_FOLDER JOB_FILE\n", stderr);
    return 2;
  }
  graft::RaiseOpenFileLimit();
  graft::MeasureScale(words[1], words[2]);
}
