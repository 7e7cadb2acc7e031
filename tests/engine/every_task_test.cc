// What holds for every task. tests/interop/test_tasks.py checks their mathematics against PyTorch.

#include "common/relative_error.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/engine/task_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class EveryTask : public testing::TestWithParam<size_t> {
 protected:
  const TaskCase& task_ = kTaskCases[GetParam()];
  CpuDevice device_{2, CpuDevice::BestComputeType()};
  Rig rig_{device_, task_.family, "nf4"};
  SyntheticJob made_ = TaskJob(rig_, task_);
};

TEST_P(EveryTask, EndsTheSameAloneAndBesideOtherTasks) {
  const Checkpoint alone = rig_.Complete(made_);
  for (size_t i = 0; i < kTaskCases.size(); ++i) {
    const bool encoder = std::string_view(kTaskCases[i].family).contains("bert");
    if (encoder == rig_.base.spec().causal) continue;
    SyntheticJob neighbour = TaskJob(rig_, kTaskCases[i], std::to_string(i));
    if (i % 2 == 1) neighbour.job.mutable_spec()->mutable_train()->set_learning_rate(1e30);
    rig_.Add(neighbour);
  }
  rig_.Add(rig_.MakeJob(R"({"name": "z", "train": {"steps": 99}})"));
  const Checkpoint shared = rig_.Complete(made_);
  EXPECT_EQ(shared.weights, alone.weights);
  EXPECT_EQ(shared.progress.eval().loss(), alone.progress.eval().loss());
}

TEST_P(EveryTask, ResumesExactlyInItsSecondEpoch) {
  const TestFolder folder;
  const TrainingJob& job = rig_.Add(made_);
  rig_.Train(job, 2);
  WriteCheckpoint(job.Save(), folder / "saved");
  rig_.Train(job);
  const Checkpoint calm = job.Save();
  rig_.trainer.Remove("a");
  const Checkpoint start = ReadCheckpoint(folder / "saved");
  EXPECT_EQ(rig_.Complete(made_, &start).weights, calm.weights);
}

TEST_P(EveryTask, MakesTheSameUpdatesHoweverItsBatchIsCut) {
  CpuDevice exact(2, Type::kFloat32);
  const Checkpoint whole = Rig(exact, task_.family, "nf4", 640).Complete(made_);
  const Checkpoint cut = Rig(exact, task_.family, "nf4", 1).Complete(made_);
  EXPECT_LT(RelativeError(cut.first_moments, whole.first_moments), 1e-3);
  EXPECT_NEAR(cut.progress.eval().loss(), whole.progress.eval().loss(), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Tasks, EveryTask, testing::Range<size_t>(0, kTaskCases.size()));

TEST(Preferences, RunTheReferenceOnceForEachPair) {
  CpuDevice device(1, Type::kFloat32);
  const auto rows_in = [&](int epochs) {
    Rig rig(device, "llama", "nf4");
    SyntheticJob made = TaskJob(rig, kTaskCases.back());
    made.data.eval.reset();
    made.job.set_steps(2 * epochs);
    rig.Complete(made);
    return rig.trainer.rows_run();
  };
  EXPECT_EQ(rows_in(3), 2 * rows_in(1));
}

TEST(Patience, StopsAJobAndKeepsItsBestWeightsAcrossAResume) {
  CpuDevice device(1, Type::kFloat32);
  Rig rig(device, "llama", "nf4");
  SyntheticJob made = rig.MakeJob(
      R"({"name": "a", "train": {"steps": 99, "learning_rate": 0.01, "eval_every": 2, "patience": 3}})");
  made.data.eval =
      HeldOutShard(rig.MakeJob(R"({"name": "unrelated", "train": {"steps": 9}})").data.train.examples());
  const TestFolder folder;
  const TrainingJob& job = rig.Add(made);
  for (int step = 1; !job.finished(); ++step) {
    rig.Train(job, step);
    WriteCheckpoint(job.Save(), folder / std::to_string(step));
  }
  const Checkpoint result = job.Save();
  rig.trainer.Remove("a");
  const int best = result.progress.best_step();
  ASSERT_TRUE(result.progress.stopped_early());
  EXPECT_EQ(result.progress.step(), best + 6);
  EXPECT_EQ(result.progress.eval().loss(), result.metrics[best - 1].eval_loss);
  EXPECT_EQ(result.weights, ReadCheckpoint(folder / std::to_string(best)).weights);
  const Checkpoint later = ReadCheckpoint(folder / std::to_string(best + 3));
  EXPECT_NE(later.weights, result.weights);
  EXPECT_EQ(rig.Complete(made, &later).weights, result.weights);
}

}  // namespace
}  // namespace graft
