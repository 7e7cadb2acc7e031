// The real Cluster among simulated workers, over a network that loses, repeats and delays messages. Workers
// die and freeze, and the coordinator restarts from what it had written. A seed fixes everything.

#include <functional>
#include <map>
#include <set>

#include "common/random.h"
#include "tests/coordinator/sample_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

constexpr double kStormSeconds = 60;
constexpr double kDeadlineSeconds = 700;

struct SimulatedGroup {
  struct Work {
    v1::Assignment assignment;
    int step = -1;  // Until the checkpoint has been fetched.
  };

  std::string id;
  std::vector<std::map<std::string, Work>> work;  // For each rank, by attempt.
  std::vector<double> newest_reply;
  double frozen_until = 0;
  bool alive = true;
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : key_(seed) { Restart(); }

  void Run() {
    for (int i = 0; i < 3; ++i) StartGroup();
    for (; now_ < kStormSeconds && !testing::Test::HasFailure(); ++now_) {
      Misbehave();
      Advance();
    }
    for (const std::string& id : accepted_) Control(id, v1::ControlRequest::ACTION_RESUME);
    // Small jobs of the lowest priority keep coming, from a user who also has large ones, until all the rest
    // have ended.
    const std::vector<std::string> awaited = accepted_;
    const auto ended = [&](const std::string& id) { return HasEnded(*cluster_->jobs().Find(id)); };
    for (; !testing::Test::HasFailure() && !std::ranges::all_of(awaited, ended); ++now_) {
      ASSERT_LT(now_, kDeadlineSeconds) << *std::ranges::find_if_not(awaited, ended) << " is starved";
      if (std::ranges::count_if(accepted_.begin() + std::ssize(awaited), accepted_.end(),
                                std::not_fn(ended)) < 12) {
        Submit(Chance(0.5) ? "ada" : "flood", 10, 0, "1");
      }
      Advance();
    }
    for (const std::string& id : awaited) {
      const v1::JobRecord& job = *cluster_->jobs().Find(id);
      const bool done = job.state() == v1::JOB_STATE_SUCCEEDED && job.saved().step() == job.job().steps();
      EXPECT_TRUE(done || cancelled_.contains(id) || job.losses() == kLossesUntilFailure)
          << job.DebugString();
    }
  }

 private:
  int Draw(size_t count) { return static_cast<int>((key_ = Mix(key_, 0)) % count); }
  bool Chance(double probability) { return Uniform(key_ = Mix(key_, 0)) < probability; }

  void Send(const std::function<void()>& message) {
    const bool stormy = now_ < kStormSeconds;
    if (stormy && Chance(0.1)) return;
    do {
      network_.emplace(now_ + (stormy && Chance(0.1) ? Draw(25) : 0), message);
    } while (stormy && Chance(0.1));
  }

  // As State does before it replies.
  void Persist() {
    const Changes changes = std::exchange(cluster_->jobs().changes(), {});
    for (const std::string& id : changes.jobs) disk_[id] = *cluster_->jobs().Find(id);
    for (const std::string& name : changes.obsolete_checkpoints) files_.erase(name);
  }

  void Restart() {
    std::vector<v1::JobRecord> records;
    records.reserve(disk_.size());
    for (const auto& [id, record] : disk_) records.push_back(record);
    cluster_ = std::make_unique<Cluster>(ClusterOptions(), records, std::vector<v1::Submission>(), now_);
    for (const std::string& id : accepted_)
      ASSERT_NE(cluster_->jobs().Find(id), nullptr) << id << " was lost";
  }

  void Submit(const std::string& owner, uint64_t state_bytes, int priority, const std::string& ranks) {
    v1::JobRecord job = SampleJob(fmt::format("job-{}", accepted_.size()), state_bytes, priority, ranks);
    job.mutable_job()->mutable_base()->set_fingerprint(Chance(0.8) ? "usual" : "other");
    job.mutable_job()->set_steps(3 + Draw(state_bytes == 10 ? 5 : 25));
    SubmitSample(*cluster_, owner, job, now_);
    Persist();
    accepted_.push_back(job.job().id());
  }

  void Control(const std::string& id, v1::ControlRequest::Action action) {
    if (action == v1::ControlRequest::ACTION_CANCEL) cancelled_.insert(id);
    cluster_->Control({id}, action, now_);
    Persist();
  }

  void StartGroup() {
    const int ranks = 1 + Draw(3);
    groups_.push_back(std::make_shared<SimulatedGroup>(
        SimulatedGroup{fmt::format("group-{}", groups_started_++), decltype(SimulatedGroup::work)(ranks),
                       std::vector(ranks, -1.0)}));
  }

  void Misbehave() {
    if (Chance(0.3))
      Submit(Chance(0.5) ? "ada" : "bob", 15 + Draw(66), Draw(4) / 3,
             std::array{"1", "auto", "all"}[Draw(3)]);
    if (Chance(0.1) && !accepted_.empty())
      Control(accepted_[Draw(accepted_.size())], static_cast<v1::ControlRequest::Action>(1 + Draw(3)));
    if (Chance(0.05)) groups_[Draw(groups_.size())]->frozen_until = now_ + Draw(20);
    if (Chance(0.04)) groups_[Draw(groups_.size())]->alive = false;
    if (const std::string id = groups_[Draw(groups_.size())]->id;
        Chance(0.03) && cluster_->groups().contains(id)) {
      cluster_->Drain(id, now_);
      Persist();
    }
    if (Chance(0.02)) {  // The coordinator is paused.
      const double pause_seconds = Draw(15);
      now_ += pause_seconds;
      cluster_->ExtendDeadlines(pause_seconds, now_);
    }
    if (Chance(0.04)) {
      cluster_->Tick(now_);  // Decisions that never reach the disk.
      Restart();
    }
  }

  void Advance() {
    for (size_t dead = std::erase_if(groups_, [](const auto& group) { return !group->alive; }); dead > 0;
         --dead)
      StartGroup();
    for (const auto& group : groups_) {
      for (int rank = 0; rank < std::ssize(group->work) && now_ >= group->frozen_until; ++rank)
        RunRank(group, rank);
    }
    while (!network_.empty() && network_.begin()->first <= now_)
      network_.extract(network_.begin()).mapped()();
    cluster_->Tick(now_);
    Persist();
    CheckBookings();
  }

  void RunRank(const std::shared_ptr<SimulatedGroup>& group, int rank) {
    v1::HeartbeatRequest request = SampleHeartbeat(group->id, rank, static_cast<int>(group->work.size()));
    request.set_activity(static_cast<uint64_t>(now_));
    for (auto& [key, work] : group->work[rank]) {
      const v1::JobRecord* job = cluster_->Holding(work.assignment.attempt());
      if (work.step < 0 && job == nullptr) continue;
      if (work.step < 0) work.step = job->saved().step();
      const int steps = disk_[work.assignment.attempt().job_id()].job().steps();
      if (work.step < steps && !work.assignment.release()) ++work.step;
      v1::JobReport& report = *request.add_jobs();
      *report.mutable_attempt() = work.assignment.attempt();
      report.mutable_progress()->set_step(work.step);
      report.mutable_progress()->set_steps_per_second(1);

      const auto outcome = work.step == steps          ? v1::CommitHeader::OUTCOME_SUCCEEDED
                           : work.assignment.release() ? v1::CommitHeader::OUTCOME_RELEASED
                                                       : v1::CommitHeader::OUTCOME_SAVED;
      if (outcome == v1::CommitHeader::OUTCOME_SAVED && work.step % 4 != 0) continue;
      Send([this, id = group->id, header = SampleCommit(work.assignment.attempt(), outcome, work.step)] {
        Commit(id, header);
      });
    }
    Send([=, this, sent_at = now_] {
      const v1::HeartbeatReply reply = cluster_->Heartbeat(request, now_);
      Persist();
      Send([=] { Obey(*group, rank, reply, sent_at); });
    });
  }

  static void Obey(SimulatedGroup& group, int rank, const v1::HeartbeatReply& reply, double sent_at) {
    if (sent_at <= group.newest_reply[rank]) return;  // A real rank has given up on that call.
    group.newest_reply[rank] = sent_at;
    if (reply.leave()) group.alive = false;
    auto earlier = std::exchange(group.work[rank], {});
    for (const v1::Assignment& assignment : reply.assignments()) {
      const std::string key = assignment.attempt().SerializeAsString();
      group.work[rank][key] = {assignment, earlier[key].step};
    }
  }

  void Commit(const std::string& group, const v1::CommitHeader& header) {
    const v1::JobRecord before = disk_[header.attempt().job_id()];
    const bool current = before.placement().group() == group && before.attempt() == header.attempt().number();
    const std::string file = std::to_string(files_made_++);
    files_.insert(file);
    ASSERT_EQ(cluster_->Commit(header, file, now_), current) << "the fence failed";
    Persist();
    const v1::JobRecord& after = disk_[header.attempt().job_id()];
    ASSERT_TRUE(current || (after.checkpoint() == before.checkpoint() && after.state() == before.state()));
    ASSERT_GE(after.saved().step(), before.saved().step());
    ASSERT_TRUE(after.checkpoint().empty() || files_.contains(after.checkpoint()));
    ASSERT_TRUE(!after.has_previous_checkpoint() || files_.contains(after.previous_checkpoint().name()));
  }

  // From the records alone, and not from the scheduler's own sums.
  void CheckBookings() {
    std::map<std::pair<std::string, int>, std::pair<uint64_t, std::string>> booked;
    for (const auto& [id, job] : disk_) {
      ASSERT_TRUE(job.state() != v1::JOB_STATE_RUNNING || job.has_placement()) << id;
      for (int i = 0; job.has_placement() && i < job.ranks(); ++i) {
        const std::string& fingerprint = job.job().base().fingerprint();
        auto& [bytes, base] =
            booked.try_emplace({job.placement().group(), job.placement().rank() + i}, 20, fingerprint)
                .first->second;
        ASSERT_LE(bytes += job.needs(0).state_bytes(), kRankBytes);
        ASSERT_EQ(base, fingerprint);
      }
    }
  }

  uint64_t key_;
  double now_ = 0;
  std::unique_ptr<Cluster> cluster_;
  std::map<std::string, v1::JobRecord> disk_;
  std::set<std::string> files_, cancelled_;
  std::vector<std::string> accepted_;
  std::vector<std::shared_ptr<SimulatedGroup>> groups_;
  std::multimap<double, std::function<void()>> network_;
  int groups_started_ = 0;
  int files_made_ = 0;
};

TEST(Simulated, NoJobIsLostOrStarvedNoStaleAttemptCommitsAndNoMemoryIsOverbooked) {
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation(seed).Run();
  }
}

}  // namespace
}  // namespace graft
