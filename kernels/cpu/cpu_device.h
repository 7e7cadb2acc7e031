#pragma once

#include "kernels/host_device.h"

namespace graft {

// Kernels of Highway and oneDNN, on OpenMP's threads.
class CpuDevice final : public HostDevice {
 public:
  // bf16 where the processor has bf16 dot products; elsewhere float32 is faster.
  static Type BestComputeType();
  // The cores that this process may run on.
  static int AvailableThreads();

  // Names and versions.
  static std::vector<std::pair<std::string, std::string>> DescribeLibraries();

  explicit CpuDevice(int threads = AvailableThreads(), Type compute_type = BestComputeType());

  std::string name() const override;
  void Run(const ops::Op& op) override;

 private:
  int threads_;
};

}  // namespace graft
