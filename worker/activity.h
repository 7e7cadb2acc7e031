#pragma once

#include <atomic>
#include <cstdint>

#include "kernels/forwarding_device.h"

namespace graft {

// Rises whenever a rank gets something done. The coordinator takes a rank whose count stands still for hung.
using Activity = std::atomic<uint64_t>;

// Counts a device's ops and uploads as activity.
class WatchedDevice final : public ForwardingDevice {
 public:
  WatchedDevice(Device& inner, Activity& activity) : ForwardingDevice(inner), activity_(activity) {}

  void Upload(const void* host, size_t bytes, void* to) override {
    ++activity_;
    ForwardingDevice::Upload(host, bytes, to);
  }
  void Run(const ops::Op& op) override {
    ++activity_;
    ForwardingDevice::Run(op);
  }

 private:
  Activity& activity_;
};

}  // namespace graft
