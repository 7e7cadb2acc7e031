#include "coordinator/core/sweeps.h"

#include "tests/coordinator/sample_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class Halving : public testing::Test {
 protected:
  Halving() {
    for (size_t i = 0; i < jobs_.size(); ++i) {
      jobs_[i] = SampleJob(std::to_string(i), 1);
      jobs_[i].set_state(v1::JOB_STATE_RUNNING);
      v1::Sweep::Halving& halving =
          *jobs_[i].mutable_job()->mutable_spec()->mutable_sweep()->mutable_early_stopping();
      halving.set_factor(2);
      halving.set_rungs(2);
      members_.push_back(&jobs_[i]);
    }
  }

  // The jobs that are stopped when one reaches its next rung.
  std::string Reach(size_t job, double loss) {
    jobs_[job].mutable_progress()->add_rung_evals()->set_loss(loss);
    std::string stopped;
    for (const v1::JobRecord* outrun : MarkOutrun(members_)) stopped += outrun->job().id();
    return stopped;
  }

  std::array<v1::JobRecord, 4> jobs_;
  std::vector<v1::JobRecord*> members_;
};

TEST_F(Halving, KeepsTheBetterHalfOfJobsThatRunSideBySide) {
  EXPECT_EQ(Reach(0, 4), "");
  EXPECT_EQ(Reach(1, 3), "");
  EXPECT_EQ(Reach(2, 2), "0");
  EXPECT_EQ(Reach(3, 1), "1");
  EXPECT_EQ(Reach(1, 0.1), "");  // It ran on before it heard, and takes no place.
  EXPECT_EQ(Reach(3, 0.9), "");
  EXPECT_EQ(Reach(2, 0.5), "3");
}

TEST_F(Halving, DoesNotWaitForJobsThatAreQueued) {
  for (const size_t later : {2, 3}) jobs_[later].set_state(v1::JOB_STATE_QUEUED);
  EXPECT_EQ(Reach(0, 1), "");
  EXPECT_EQ(Reach(1, 2), "1");
}

TEST_F(Halving, StopsNoJobForOneThatHasFailed) {
  Reach(0, 1);
  Reach(1, 1);
  for (const size_t failed : {0, 1}) jobs_[failed].set_state(v1::JOB_STATE_FAILED);
  EXPECT_EQ(Reach(2, 5), "");
  EXPECT_EQ(Reach(3, NAN), "3");
}

}  // namespace
}  // namespace graft
