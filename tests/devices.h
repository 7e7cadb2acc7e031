#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/device.h"

namespace graft {

struct DeviceCase {
  std::string name;
  std::function<std::unique_ptr<Device>()> make;  // Gives null if this machine has no such device.
};

// Each test program that runs the device suites defines it.
std::vector<DeviceCase> DevicesUnderTest();

class DeviceTest : public ::testing::TestWithParam<DeviceCase> {
 protected:
  void SetUp() override {
    device_ = GetParam().make();
    if (!device_) GTEST_SKIP() << "this machine has no such device";
  }

  bool exact() const { return device_->compute_type() == Type::kFloat32; }

  std::unique_ptr<Device> device_;
};

inline void PrintTo(const DeviceCase& device, std::ostream* out) { *out << device.name; }

}  // namespace graft

#define GRAFT_ON_EVERY_DEVICE(Suite)                                         \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(DevicesUnderTest()), \
                           ::testing::PrintToStringParamName())
