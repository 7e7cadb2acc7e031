#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/device.h"

// This machine's NVIDIA GPUs. The program starts without a driver, cuBLAS or NCCL: each is loaded when it is
// needed.
namespace graft::cuda {

struct GpuSurvey {
  int count = 0;
  std::string absence;  // Why there are none.
  bool broken = false;  // There is a GPU that cannot be used, and the user would want to know.
};

// Of those that CUDA_VISIBLE_DEVICES leaves.
GpuSurvey SurveyGpus();

// Names and versions, or why one is missing.
std::vector<std::pair<std::string, std::string>> DescribeLibraries();

// How the ranks of a group find each other.
struct Rendezvous {
  int rank = 0;
  int ranks = 1;
  std::function<std::string(std::string)> broadcast;  // From rank 0. Null: no all-reduce is wanted.
  double timeout_seconds = 600;  // Of one all-reduce. A peer may first have to load a base.
};

struct Gpu {
  std::unique_ptr<Device> device;
  uint64_t free_bytes = 0;
  // By NCCL, on the device's stream. It waits for the sum, and throws DeviceFailure if a peer fails or the
  // timeout expires. It must be destroyed before the device.
  std::function<void(float* values, int64_t count)> all_reduce;
};

// Every rank of the rendezvous must call it. It checks one all-reduce, which is also when NCCL connects and
// takes its memory. The device belongs to the calling thread.
Gpu OpenGpu(int index, const Rendezvous& rendezvous = {});

}  // namespace graft::cuda
