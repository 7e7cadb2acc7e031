#pragma once

#include "kernels/host_device.h"

namespace graft {

// Every op as plain loops in double precision, on one thread. Other devices are tested against it.
class ReferenceDevice final : public HostDevice {
 public:
  explicit ReferenceDevice(Type compute_type = Type::kFloat32) : HostDevice(compute_type) {}

  std::string name() const override { return "reference"; }
  void Run(const ops::Op& op) override;
};

}  // namespace graft
