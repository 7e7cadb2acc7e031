#include <ranges>

#include "cli/command.h"
#include "cli/local_workers.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/summary.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/signals.h"
#include "common/text.h"
#include "coordinator/coordinator.h"
#include "coordinator/planner.h"

namespace graft {
namespace {

struct TrainArguments {
  std::string file, base;
  std::string dashboard = kUsualDashboard;
  Path out;
  int ranks = 0;
  bool overwrite = false;
  bool resume = false;
  bool json = false;
  HardwareOptions hardware;
};

// A whole cluster on loopback: a coordinator in this process, and one worker group under mpirun.
class LocalRun {
 public:
  LocalRun(const TrainArguments& arguments, const JobFile& file, Bases& bases)
      : arguments_(arguments),
        file_(file),
        bases_(bases),
        coordinator_(
            {.folder = arguments.out / ".graft", .keeps_port = false, .dashboard = arguments.dashboard}),
        client_(ConnectionFile::Read(coordinator_.admin_file())),
        results_(client_, arguments.out, {.overwrite = arguments.overwrite}) {
    coordinator_.state().Transact([](Cluster& cluster, double now) { cluster.ForgetGroups(false, now); });
  }

  v1::JobList Run() {
    RepairResults();
    const v1::Selection ours = Select({Submit()});
    if (!coordinator_.guest_link().empty()) fmt::print(stderr, "Dashboard: {}\n", coordinator_.guest_link());
    CatchStopSignals();
    FollowJobs(client_, ours, [&](const v1::JobList& jobs) {
      Supervise();
      CollectEarly(jobs);
      return StopSignalCount() == 0;
    });
    if (StopSignalCount() > 0)
      fmt::print(stderr, "Saving. Run the same command to go on, or interrupt again to stop at once.\n");
    Drain();
    const v1::JobList jobs = client_.Status(ours);
    results_.CollectAll(jobs);
    if (arguments_.overwrite) DeleteReplacedJobs(jobs);
    return jobs;
  }

 private:
  // A stored result that is damaged or missing is restored from its collected copy. Without one the job
  // becomes a failed one, which this run retries.
  void RepairResults() {
    State& state = coordinator_.state();
    for (const JobFile::Job& job : file_.jobs) {
      const v1::JobRecord record = state.Inspect([&](Cluster& cluster) {
        const v1::JobRecord* found = cluster.jobs().NewestNamed(kAdminRole, job.spec.name());
        return found == nullptr ? v1::JobRecord() : *found;
      });
      if (record.state() != v1::JOB_STATE_SUCCEEDED ||
          state.artifacts().IsCheckpointIntact(GetNewestCheckpoint(record)))
        continue;
      const Path collected = arguments_.out / job.spec.name() / "adapter.h5";
      if (is_regular_file(collected) && HashFile(collected) == record.checkpoint_hash())
        WriteFile(state.artifacts().checkpoint_folder() / record.checkpoint(), ReadFile(collected, SIZE_MAX));
      if (!state.FindIntactCheckpoint(record.job().id()))
        LogWarning("the result of job \"{}\" is damaged or missing. Training it again.", job.spec.name());
    }
  }

  // Deletes the earlier jobs that have the name of a job that has succeeded, unless another job starts from
  // them.
  void DeleteReplacedJobs(const v1::JobList& jobs) {
    coordinator_.state().Transact([&](Cluster& cluster, double now) {
      std::map<std::string, std::string> succeeded_id_by_name;
      for (const v1::JobStatus& job : jobs.jobs()) {
        if (job.record().state() == v1::JOB_STATE_SUCCEEDED)
          succeeded_id_by_name[job.record().job().spec().name()] = job.record().job().id();
      }
      const JobTable::BySequence all_jobs = cluster.jobs().all();
      for (const auto& [sequence, job] : std::views::reverse(all_jobs)) {
        const auto successor = succeeded_id_by_name.find(job->job().spec().name());
        const bool is_replaced =
            successor != succeeded_id_by_name.end() && successor->second != job->job().id();
        if (is_replaced && HasEnded(*job) && cluster.jobs().DependentsOf(*job).empty())
          cluster.Control({job->job().id()}, v1::ControlRequest::ACTION_DELETE, now);
      }
    });
  }

  std::string Submit() {
    for (const JobFile::Job& job : file_.jobs)
      At(PlaceOfJob(job.origin, job.spec), [&] { CheckPlace(job.spec.name()); });
    v1::SubmitRequest::Namesake namesake = v1::SubmitRequest::NAMESAKE_KEEP;
    if (arguments_.overwrite) namesake = v1::SubmitRequest::NAMESAKE_REPLACE;
    if (arguments_.resume) namesake = v1::SubmitRequest::NAMESAKE_RESUME;
    const v1::Submission submission = client_.Submit(file_, bases_, false, namesake);
    // Failed jobs are retried from their checkpoints.
    // Jobs from an earlier run that have since left the file must not train, but can come back.
    coordinator_.state().Transact([&](Cluster& cluster, double now) {
      for (const auto& [sequence, job] : cluster.jobs().all()) {
        const bool wanted = std::ranges::contains(submission.job_ids(), job->job().id());
        cluster.Control({job->job().id()},
                        wanted ? v1::ControlRequest::ACTION_RESUME : v1::ControlRequest::ACTION_PAUSE, now);
      }
      for (const std::string& id : submission.job_ids()) {
        const v1::JobRecord* source = cluster.jobs().Find(cluster.jobs().Find(id)->source_job());
        if (source == nullptr || source->state() != v1::JOB_STATE_PAUSED) continue;
        throw InputError("job \"{}\" has not finished, and another starts from it. Put it back in the file.",
                         source->job().spec().name());
      }
    });
    return submission.id();
  }

  // A result that this folder's coordinator did not make may be the only copy.
  void CheckPlace(const std::string& name) {
    results_.CheckPlaceFor(name);
    const Path adapter = arguments_.out / name / "adapter.h5";
    const bool known = coordinator_.state().Transact(
        [&](Cluster& cluster, double) { return cluster.jobs().NewestNamed(kAdminRole, name) != nullptr; });
    if (exists(adapter) && !known && !arguments_.overwrite) {
      throw InputError("{} is from another run. Pass --overwrite to replace it, or use another --out.",
                       adapter.string());
    }
  }

  void StartWorkers() {
    const HardwareOptions& hardware = arguments_.hardware;
    std::vector<std::string> options = {"--cluster", absolute(coordinator_.worker_file()),
                                        "--device",  hardware.device,
                                        "--base",    BaseFiles::PinnedName(bases_.own().files().base())};
    for (const auto& [name, base] : bases_.teachers())
      options.insert(options.end(), {"--base", BaseFiles::PinnedName(base.files().base())});
    if (hardware.threads > 0) options.insert(options.end(), {"--threads", std::to_string(hardware.threads)});
    if (hardware.memory_bytes > 0)
      options.insert(options.end(), {"--memory", std::to_string(hardware.memory_bytes)});
    workers_.emplace(arguments_.ranks > 0 ? arguments_.ranks : DefaultRanks(hardware), options);
  }

  // A group that dies is started again. A job that keeps killing it fails, by the coordinator's rule.
  void Supervise() {
    coordinator_.state().Transact([](Cluster& cluster, double now) { cluster.FailOversizedJobs(now); });
    if (workers_) {
      if (const std::optional<int> status = workers_->ExitStatus()) Bury(*status);
    }
    if (!workers_ && StopSignalCount() == 0) StartWorkers();
  }

  void Bury(int exit_status) {
    workers_.reset();
    coordinator_.state().Transact([&](Cluster& cluster, double now) {
      false_starts_ = cluster.groups().empty() ? false_starts_ + 1 : 0;
      cluster.ForgetGroups(exit_status != 0, now);
    });
    if (exit_status == 2) throw InputError("the workers could not start");
    if (false_starts_ >= 3) throw Error("the workers could not start");
    LogWarning("the workers exited with status {}. Starting them again.", exit_status);
  }

  // Collecting takes the cores from training, so it waits a little in case the other jobs are about to end
  // too.
  void CollectEarly(const v1::JobList& jobs) {
    constexpr double kDelaySeconds = 20;
    for (const v1::JobStatus& job : jobs.jobs()) {
      const v1::JobRecord& record = job.record();
      if (record.state() == v1::JOB_STATE_SUCCEEDED &&
          UnixSeconds() - record.progress().updated_at() > kDelaySeconds)
        results_.Collect(record);
    }
  }

  void Drain() {
    while (workers_ && !workers_->ExitStatus() && StopSignalCount() < 2) {
      if (client_.Call(&v1::Admin::Stub::Drain, v1::DrainRequest()).groups().empty())
        break;  // It has not joined, or is lost.
      Sleep(0.02);
    }
    workers_.reset();
    coordinator_.state().Transact([](Cluster& cluster, double now) { cluster.ForgetGroups(false, now); });
  }

  const TrainArguments& arguments_;
  const JobFile& file_;
  Bases& bases_;
  Coordinator coordinator_;
  Client client_;
  ResultFolder results_;
  std::optional<LocalWorkers> workers_;
  int false_starts_ = 0;
};

int Train(const TrainArguments& arguments) {
  const JobFile file(arguments.file, arguments.base);
  if (exists(arguments.out) && !is_directory(arguments.out))
    throw InputError("--out {} is not a folder", arguments.out.string());
  Bases bases(file);
  const v1::JobList jobs = LocalRun(arguments, file, bases).Run();
  PrintJobs(jobs, arguments.json);
  for (const v1::JobStatus& job : jobs.jobs()) {
    if (arguments.json && !job.record().error().empty())
      LogWarning("job {} failed: {}", job.record().job().spec().name(), job.record().error());
  }
  const Json summary = Summary(jobs);
  if (const double seconds = summary["train_seconds"]; seconds > 0) {
    const double tokens = summary["tokens"];
    fmt::print(stderr, "{:.0f} tokens in {}, {:.0f} a second. Results are in {}.\n", tokens,
               Duration(seconds), tokens / seconds, arguments.out.string());
  }
  return ExitStatusOf(jobs);
}

}  // namespace

Action DefineTrain(CLI::App& command) {
  const auto arguments = std::make_shared<TrainArguments>();
  AddJobFileArguments(command, arguments->file, arguments->base);
  command
      .add_option("--out", arguments->out, "The folder for results, and for the state that lets a run go on")
      ->required();
  command.add_option("--ranks", arguments->ranks, "Worker ranks; by default one for each GPU, or one")
      ->check(CLI::Range(1, 1024));
  command.add_flag("--overwrite", arguments->overwrite,
                   "Train anew the jobs that have changed since the last run");
  command
      .add_flag("--resume", arguments->resume,
                "Continue the jobs of the last run with their stored settings and examples, even if they "
                "have changed")
      ->excludes("--overwrite");
  AddDashboardOption(command, arguments->dashboard);
  AddHardwareOptions(command, arguments->hardware);
  AddJsonFlag(command, arguments->json);
  return [=] { return Train(*arguments); };
}

}  // namespace graft
