#include "tests/coordinator/sample_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class Scheduling : public testing::Test {
 protected:
  void Submit(const std::string& owner, const v1::JobRecord& job) {
    SubmitSample(cluster_, owner, job, now_);
  }
  const v1::JobRecord& Job(const std::string& id) { return *cluster_.jobs().Find(id); }

  // The jobs of a one-rank group, after a heartbeat and a round of scheduling.
  std::vector<std::string> Running(const std::string& group = "g") {
    cluster_.Heartbeat(SampleHeartbeat(group), now_);
    cluster_.Tick(now_);
    std::vector<std::string> ids;
    const v1::HeartbeatReply reply = cluster_.Heartbeat(SampleHeartbeat(group), now_);
    for (const v1::Assignment& assignment : reply.assignments()) ids.push_back(assignment.attempt().job_id());
    return ids;
  }

  v1::Attempt AttemptOf(const std::string& id) {
    v1::Attempt attempt;
    attempt.set_job_id(id);
    attempt.set_number(Job(id).attempt());
    return attempt;
  }

  bool Finish(const v1::Attempt& attempt) {
    return cluster_.Commit(SampleCommit(attempt, v1::CommitHeader::OUTCOME_SUCCEEDED, 10), "result", now_);
  }
  void Finish(const std::string& id) { EXPECT_TRUE(Finish(AttemptOf(id))); }

  void LoseWorkers() { cluster_.Tick(now_ += 11); }

  double now_ = 0;
  Cluster cluster_{{}, {}, {}, 0};
};

TEST_F(Scheduling, AWorkerThatLostItsLeaseCannotCommit) {
  Submit("ada", SampleJob("a", 10));
  Running();
  const v1::Attempt lost = AttemptOf("a");
  LoseWorkers();
  EXPECT_FALSE(Finish(lost));
  EXPECT_THAT(Running("other"), ElementsAre("a"));
  EXPECT_FALSE(Finish(lost));
  EXPECT_EQ(Job("a").checkpoint(), "");
}

TEST_F(Scheduling, AUserWithFewJobsGoesBeforeOneWithMany) {
  for (const char* id : {"a1", "a2", "a3", "a4"}) Submit("ada", SampleJob(id, 40));
  EXPECT_THAT(Running(), ElementsAre("a1", "a2"));
  Submit("bob", SampleJob("b1", 40));
  Finish("a1");
  EXPECT_THAT(Running(), ElementsAre("a2", "b1"));
}

TEST_F(Scheduling, SmallJobsDoNotSlipPastALargeOneForEver) {
  Submit("ada", SampleJob("small", 10));
  Running();
  Submit("bob", SampleJob("large", 80));
  Submit("ada", SampleJob("next", 10));
  EXPECT_THAT(Running(), ElementsAre("small"));
  EXPECT_EQ(cluster_.WhyWaiting(Job("large")), "for room on a worker");
  Finish("small");
  EXPECT_THAT(Running(), ElementsAre("large"));
}

TEST_F(Scheduling, AJobThatFitsNoWorkerSaysSoAndBlocksNobody) {
  Submit("ada", SampleJob("huge", 81));
  Submit("ada", SampleJob("small", 10));
  EXPECT_THAT(Running(), ElementsAre("small"));
  EXPECT_THAT(cluster_.WhyWaiting(Job("huge")), HasSubstr("more memory"));
}

TEST_F(Scheduling, AJobThatKillsWorkersIsFoundWithoutBlamingItsNeighbour) {
  Submit("ada", SampleJob("killer", 10));
  Submit("ada", SampleJob("innocent", 10));
  for (int group = 0; group < 9 && !HasEnded(Job("killer")); ++group) {
    const std::vector<std::string> running = Running(std::to_string(group));
    EXPECT_EQ(running.size(), group < 2 ? 2 : 1);
    std::ranges::contains(running, "killer") ? LoseWorkers() : Finish("innocent");
  }
  EXPECT_THAT(Job("killer").error(), HasSubstr("lost 5 times"));
  EXPECT_FALSE(Job("innocent").state() == v1::JOB_STATE_FAILED);
}

TEST_F(Scheduling, CoordinatorPauseExpiresNoLeaseButLaterSilenceDoes) {
  Submit("ada", SampleJob("a", 10));
  Running();
  now_ += 1000;
  cluster_.ExtendDeadlines(1000, now_);
  cluster_.Tick(now_);
  EXPECT_EQ(Job("a").state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Job("a").losses(), 0);
  LoseWorkers();
  EXPECT_EQ(Job("a").losses(), 1);
}

TEST_F(Scheduling, ErrorSizeDoesNotGrowAlongADependencyChain) {
  constexpr int kJobCount = 4000;
  for (int index = 0; index < kJobCount; ++index) {
    v1::JobRecord job = SampleJob(std::to_string(index), 10);
    if (index > 0) job.set_source_job(std::to_string(index - 1));
    Submit("ada", job);
  }
  cluster_.Control({"0"}, v1::ControlRequest::ACTION_CANCEL, now_);
  EXPECT_EQ(Job("3999").error(), "it starts from job \"3998\", which ended as failed. ");

  cluster_.Control({"1", "0"}, v1::ControlRequest::ACTION_RESUME, now_);
  EXPECT_EQ(Job("1").state(), v1::JOB_STATE_QUEUED);
}

TEST_F(Scheduling, ADrainIsNotALoss) {
  Submit("ada", SampleJob("a", 10));
  Running();
  cluster_.Drain("g", now_);
  LoseWorkers();
  EXPECT_EQ(Job("a").losses(), 0);
  EXPECT_EQ(Job("a").state(), v1::JOB_STATE_QUEUED);
}

TEST_F(Scheduling, ASlowStepIsNotTakenForAHang) {
  Submit("ada", SampleJob("a", 10));
  Running();
  const auto beat_for = [&](int seconds, bool works) {
    v1::HeartbeatRequest request = SampleHeartbeat("g");
    for (const double end = now_ + seconds; now_ < end; cluster_.Tick(now_ += 5)) {
      request.set_activity(works ? static_cast<uint64_t>(now_) : 0);
      if (cluster_.Heartbeat(request, now_).abort()) return false;
    }
    return true;
  };
  EXPECT_TRUE(beat_for(3600, true));
  EXPECT_FALSE(beat_for(320, false));
}

}  // namespace
}  // namespace graft
