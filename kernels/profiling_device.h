#pragma once

#include <map>
#include <string_view>

#include "kernels/forwarding_device.h"

namespace graft {

// Times each op. It waits for every one, so on a GPU the sum is more than an unwatched run takes.
class ProfilingDevice final : public ForwardingDevice {
 public:
  struct Cost {
    double seconds = 0;
    double operations = 0;  // Floating-point, in products and attention only.
  };

  using ForwardingDevice::ForwardingDevice;

  void Run(const ops::Op& op) override;

  bool enabled = false;
  std::map<std::string_view, Cost> costs;  // By the op's name.
};

}  // namespace graft
