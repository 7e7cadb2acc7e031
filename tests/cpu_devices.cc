#include "kernels/cpu/cpu_device.h"
#include "tests/devices.h"

namespace graft {

std::vector<DeviceCase> DevicesUnderTest() {
  const auto cpu = [](Type type) { return [type] { return std::make_unique<CpuDevice>(2, type); }; };
  return {{"CpuFloat32", cpu(Type::kFloat32)}, {"CpuBFloat16", cpu(Type::kBFloat16)}};
}

}  // namespace graft
