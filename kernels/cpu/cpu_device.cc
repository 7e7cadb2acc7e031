#include "kernels/cpu/cpu_device.h"

#include <omp.h>

#include "kernels/cpu/execute.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/processor.h"

namespace graft {

Type CpuDevice::BestComputeType() { return cpu::HasBFloat16Products() ? Type::kBFloat16 : Type::kFloat32; }

int CpuDevice::AvailableThreads() { return omp_get_num_procs(); }

std::vector<std::pair<std::string, std::string>> CpuDevice::DescribeLibraries() {
  return {{"oneDNN", cpu::OneDnnVersion()}, {"Highway", cpu::VectorInstructions()}};
}

CpuDevice::CpuDevice(int threads, Type compute_type) : HostDevice(compute_type), threads_(threads) {
  cpu::ChooseInstructions();
  omp_set_num_threads(threads_);  // Quantizing a base uses the same threads.
}

std::string CpuDevice::name() const {
  return fmt::format("cpu ({} thread{}, {})", threads_, threads_ == 1 ? "" : "s",
                     compute_type() == Type::kFloat32 ? "float32" : "bf16");
}

void CpuDevice::Run(const ops::Op& op) {
  omp_set_num_threads(threads_);
  std::visit([](const auto& chosen) { cpu::Execute(chosen); }, op);
}

}  // namespace graft
