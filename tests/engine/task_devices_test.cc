#include "common/relative_error.h"
#include "kernels/reference/reference_device.h"
#include "proto/json.h"
#include "tests/devices.h"
#include "tests/engine/task_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class Tasks : public DeviceTest {};

TEST_P(Tasks, HaveTheLossesAndTheGradientsOfTheReferenceDevice) {
  ReferenceDevice reference(device_->compute_type());
  const double tolerance = device_->compute_type() == Type::kFloat32 ? 1e-3 : 0.05;
  for (const TaskCase& task : kTaskCases) {
    SCOPED_TRACE(task.keys);
    Rig plain(reference, task.family, "nf4");
    SyntheticJob made = TaskJob(plain, task);
    Checkpoint start = plain.Add(made).Save();
    plain.trainer.Remove("a");
    for (size_t i = 0; i < start.weights.size(); ++i) start.weights[i] += 0.1F * (Uniform(Mix(5, i)) - 0.5F);
    start.job.set_id("another");
    made.job.set_steps(1);
    made.data.eval.reset();
    const Checkpoint expected = plain.Complete(made, &start);
    const Checkpoint actual = Rig(*device_, task.family, "nf4").Complete(made, &start);
    EXPECT_NEAR(actual.progress.loss(), expected.progress.loss(), tolerance * expected.progress.loss());
    EXPECT_LT(RelativeError(actual.first_moments, expected.first_moments), tolerance);
  }
}

TEST_P(Tasks, DistillAsTheReferenceDeviceDoes) {
  const auto distill = [](Device& device) {
    Rig student(device, "llama", "nf4");
    const StoredBase wider(Fixture("saved-in-nf4"));
    SyntheticJob made = student.MakeJob(R"({"name": "a", "train": {"steps": 1}})");
    FromJsonText(R"({"temperature": 2, "lm_weight": 0.5, "hidden_weight": 1})",
                 *made.job.mutable_spec()->mutable_task_options());
    made.job.mutable_spec()->set_task("distill");
    *made.job.mutable_teacher()->mutable_base() = wider.files().base();
    made.job.mutable_teacher()->mutable_base()->set_quantization("nf4");
    made.job.mutable_teacher()->set_config(wider.files().texts().config);
    made.data.teacher.model =
        std::make_shared<FrozenModel>(student.device, wider.spec(), "nf4", wider.reader());
    return student.Complete(made);
  };
  ReferenceDevice reference(device_->compute_type());
  const Checkpoint expected = distill(reference);
  const Checkpoint actual = distill(*device_);
  const double tolerance = exact() ? 1e-3 : 0.05;
  EXPECT_NEAR(actual.progress.loss(), expected.progress.loss(), tolerance * expected.progress.loss());
  EXPECT_LT(RelativeError(actual.first_moments, expected.first_moments), tolerance);
}

GRAFT_ON_EVERY_DEVICE(Tasks);

}  // namespace
}  // namespace graft
