#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "graft/v1/cluster.pb.h"
#include "kernels/device.h"

namespace graft {

class MpiGroup;

struct HardwareOptions {
  std::string device = "auto";  // auto, cpu or cuda
  int threads = 0;              // 0: OMP_NUM_THREADS, or this rank's share of the cores.
  uint64_t memory_bytes = 0;    // 0: this rank's share of what is free.
};

// A rank's device, and how it sums gradients with the other ranks' devices.
struct Hardware {
  std::unique_ptr<Device> device;
  v1::DeviceClass device_class;
  uint64_t memory_bytes;
  // Sums floats in the device's memory over the group, in order with the device's ops. Every rank must call
  // it.
  std::function<void(float* values, int64_t count)> all_reduce;
};

// How many ranks to start on this machine if the user does not say. Throws InputError if the device is not
// there.
int DefaultRanks(const HardwareOptions& options);

// `group` is null for a program that is not a worker, which must not call `all_reduce`.
// A worker's device, and any GPU, must first pass its self-test.
Hardware OpenHardware(const HardwareOptions& options, const MpiGroup* group = nullptr);

}  // namespace graft
