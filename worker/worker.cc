#include "worker/worker.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/signals.h"
#include "common/text.h"
#include "worker/agent.h"
#include "worker/held_jobs.h"
#include "worker/rounds.h"

namespace graft {
namespace {

// The training thread: the only one that touches the device or MPI.
class PassLoop {
 public:
  PassLoop(MpiGroup& group, const Hardware& hardware, Agent& agent, HeldJobs& jobs, const Uploader& uploader)
      : group_(group), hardware_(hardware), agent_(agent), jobs_(jobs), uploader_(uploader), rounds_(group) {}

  void Run() {
    while (!done_) {
      const bool worked = TakeTurn();
      const bool answered = jobs_.AnswerQuery([this] { TakeTurn(); });
      // A blocking MPI call would burn a core.
      if (!worked && !answered) Sleep(jobs_.Live(true).empty() ? 0.01 : 0.0002);
    }
  }

 private:
  // Whether there was anything to do.
  bool TakeTurn() {
    if (std::optional<v1::HeartbeatReply> reply = agent_.TakeReply()) {
      orders_ = std::move(*reply);
      jobs_.Follow(orders_.assignments(), false);
    }
    jobs_.Admit();
    const bool trained = jobs_.RunPass();
    jobs_.Settle(false);
    if (!rounds_.reported()) ReportIfReady();
    const std::optional<std::vector<v1::RoundReport>> reports = rounds_.TryFinish();
    if (reports) EndRound(*reports);

    agent_.Report(jobs_.Reports(),
                  !jobs_.Live(true).empty() || !jobs_.Live(false).empty() || !uploader_.idle());
    return trained || reports;
  }

  void ReportIfReady() {
    v1::RoundReport report;
    for (const HeldJob* job : jobs_.Live(true)) {
      v1::RoundReport::Share& share = (*report.mutable_shares())[job->assignment.attempt().job_id()];
      share.set_failure(job->Failure());
      if (!share.failure().empty()) continue;
      if (job->training == nullptr || job->training->active()) return;
      const Tally& tally = job->training->round().tally();
      share.mutable_tally()->Assign(tally.begin(), tally.end());
    }
    if (group_.rank() == 0) {
      std::string plan;
      for (const v1::Assignment& assignment : orders_.assignments()) {
        if (assignment.sharded()) plan += (*report.add_plan() = assignment).SerializeAsString();
      }
      report.set_last(orders_.leave());
      // With nothing to do, the other ranks have reported and wait for this report.
      if (std::exchange(last_plan_, plan) == plan && report.shares().empty() && !report.last()) return;
    }
    rounds_.Report(std::move(report));
  }

  void EndRound(const std::vector<v1::RoundReport>& reports) {
    std::vector<TrainingJob*> updated;
    for (HeldJob* job : jobs_.Live(true)) {
      Tally tally;
      for (const v1::RoundReport& report : reports) {
        const v1::RoundReport::Share& share = report.shares().at(job->assignment.attempt().job_id());
        tally.resize(std::max<size_t>(tally.size(), share.tally_size()));
        std::ranges::transform(share.tally(), tally, tally.begin(), std::plus());
        if (job->failure.empty()) job->failure = share.failure();
      }
      if (!job->failure.empty() || job->training->finished()) continue;
      const Adapter& adapter = job->training->adapter();
      if (!job->training->evaluating())
        hardware_.all_reduce(adapter.gradients(), adapter.spec().trained_size());
      job->training->Update(std::move(tally));
      updated.push_back(job->training);
    }
    for (TrainingJob* job : updated) job->Conclude();
    jobs_.Follow(reports[0].plan(), true);
    jobs_.Settle(true);
    done_ = reports[0].last();
  }

  MpiGroup& group_;
  const Hardware& hardware_;
  Agent& agent_;
  HeldJobs& jobs_;
  const Uploader& uploader_;
  Rounds rounds_;
  v1::HeartbeatReply orders_;
  std::string last_plan_;
  bool done_ = false;
};

BasePolicy PolicyOf(const WorkerOptions& options) {
  BasePolicy policy;
  for (const std::string& base : options.bases)
    policy.only.push_back(std::make_shared<const StoredBase>(base));
  for (const Path& folder : options.base_folders) policy.folders.push_back(canonical(folder));
  return policy;
}

v1::HeartbeatRequest Introduce(const WorkerOptions& options, const MpiGroup& mpi, const Hardware& hardware,
                               const BasePolicy& policy) {
  v1::HeartbeatRequest identity;
  v1::GroupInfo& group = *identity.mutable_group();
  group.set_id(mpi.Broadcast(RandomId().substr(0, 8)));
  group.set_ranks(mpi.size());
  for (const auto& base : policy.only) group.add_base_fingerprints(base->files().base().fingerprint());
  if (const std::string own = group.SerializeAsString(); mpi.Broadcast(own) != own) {
    throw InputError("--base {} has other weights on {} than on rank 0's host", Join(options.bases),
                     HostName());
  }
  group.set_exit_when_idle_seconds(options.exit_when_idle_seconds);
  for (const Path& folder : policy.folders) group.add_base_folders(folder);

  v1::RankInfo& rank = *identity.mutable_rank();
  rank.set_rank(mpi.rank());
  rank.set_host(HostName());
  rank.set_device(hardware.device->name());
  rank.set_device_class(hardware.device_class);
  rank.set_memory_bytes(hardware.memory_bytes);
  LogInfo("rank {} of {} in group {}: {}, {}", mpi.rank(), mpi.size(), group.id(), rank.device(),
          ByteSize(hardware.memory_bytes));
  return identity;
}

}  // namespace

void RunWorker(const WorkerOptions& options) {
  const BasePolicy policy = PolicyOf(options);
  MpiGroup group;
  CatchStopSignals();
  const Hardware hardware = OpenHardware(options.hardware, &group);
  Activity activity = 0;
  WatchedDevice device(*hardware.device, activity);

  Loader loader(options.cluster, policy, activity);
  Uploader uploader(options.cluster, activity);
  HeldJobs jobs(device, hardware.memory_bytes, group.rank(), group.size(), loader, uploader);
  Agent agent(options.cluster, Introduce(options, group, hardware, policy), activity);
  PassLoop(group, hardware, agent, jobs, uploader).Run();
  LogInfo("rank {}: drained", group.rank());
}

}  // namespace graft
