#include "kernels/cuda/cuda_device.h"
#include "tests/cuda/emulator.h"
#include "tests/devices.h"
#include "tests/engine/rig.h"

namespace graft {

std::vector<DeviceCase> DevicesUnderTest() {
  using enum cuda::Emulator::Order;
  const auto emulated = [](cuda::Emulator::Order order, bool hopper) {
    return [=] { return std::make_unique<CudaDevice>(std::make_unique<cuda::Emulator>(order, hopper)); };
  };
  return {{"Forward", emulated(kForward, false)},
          {"Backward", emulated(kBackward, false)},
          {"HopperForward", emulated(kForward, true)},
          {"HopperBackward", emulated(kBackward, true)}};
}

namespace {

// The launches and the waits of a pass, after the first, in which every job makes an update.
std::pair<int, int> CountPass(int jobs) {
  CudaDevice device(std::make_unique<cuda::Emulator>(cuda::Emulator::Order::kForward, false));
  auto& emulator = static_cast<cuda::Emulator&>(device.runtime());
  Rig rig(device, "qwen3", "nf4");
  for (int i = 0; i < jobs; ++i) {
    rig.Add(rig.MakeJob(
        fmt::format(R"({{"name": "{}", "method": {{"rank": {}, "dropout": 0.1}}, "train": {{"steps": 2}}}})",
                    i, i + 1),
        {3}));
  }
  rig.trainer.RunPass();
  emulator.launches = emulator.waits = 0;
  rig.trainer.RunPass();
  return {emulator.launches, emulator.waits};
}

TEST(Queueing, OnlyTheOptimizerLaunchesForEachJobAndOnlyResultsAreWaitedFor) {
  const auto [launches_for_one, waits_for_one] = CountPass(1);
  const auto [launches_for_six, waits_for_six] = CountPass(6);
  EXPECT_EQ(launches_for_six - launches_for_one, 5 * 3);
  EXPECT_EQ(waits_for_one, 1 + 1);  // The losses, and each job's gradient norm.
  EXPECT_EQ(waits_for_six, 1 + 6);
}

}  // namespace
}  // namespace graft
