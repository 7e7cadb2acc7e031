#include "kernels/reference/reference_device.h"
#include "tests/devices.h"
#include "tests/engine/method_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class MethodDevices : public DeviceTest {};

TEST_P(MethodDevices, EveryMethodStartsAndLearnsAsOnTheReference) {
  ReferenceDevice reference(device_->compute_type());
  Rig expected(reference, "qwen3", "nf4", 100);
  Rig actual(*device_, "qwen3", "nf4", 100);
  for (const std::string& method : MethodCases()) {
    SyntheticJob made = MethodJob(expected, method);
    made.job.mutable_spec()->mutable_train()->set_batch_size(2);
    const Checkpoint start = ShakenStart(expected, made);
    EXPECT_LT(RelativeError(ShakenStart(actual, made).weights, start.weights), exact() ? 1e-5 : 0.02)
        << method;
    const auto first_moments = [&](Rig& rig) {
      const TrainingJob& job = rig.Add(made, &start);
      rig.Train(job, 1);
      std::vector<float> moments = job.Save().first_moments;
      rig.trainer.Remove(made.job.id());
      return moments;
    };
    EXPECT_LT(RelativeError(first_moments(actual), first_moments(expected)), exact() ? 1e-4 : 0.05) << method;
  }
}

GRAFT_ON_EVERY_DEVICE(MethodDevices);

}  // namespace
}  // namespace graft
