#include "worker/doctor.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>

#include "common/clock.h"
#include "common/files.h"
#include "common/text.h"
#include "kernels/all_reduce_check.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "worker/mpi_group.h"

namespace graft {
namespace {

std::string TestAllReduce(const Hardware& hardware, const MpiGroup& group) {
  constexpr int kCount = kCheckedAllReduceCount;
  CheckAllReduce(*hardware.device, hardware.all_reduce, group.rank(), group.size());
  if (group.size() == 1) return "right, on one rank. To test more: mpirun -n N graft doctor";
  const Buffer buffer = hardware.device->Allocate(kCount * sizeof(float));
  const double start = SteadySeconds();
  hardware.all_reduce(As<float>(buffer), kCount);
  hardware.device->Wait();
  return fmt::format("right, on {} ranks: {} in {:.1f} ms", group.size(), ByteSize(kCount * sizeof(float)),
                     (SteadySeconds() - start) * 1e3);
}

}  // namespace

void Examine(const HardwareOptions& options, const std::function<void(const Findings&)>& report) {
  const MpiGroup group;
  Findings findings = {{"MPI", MpiGroup::Version()}, {"gRPC", grpc::Version()}};
  std::ranges::copy(CpuDevice::DescribeLibraries(), std::back_inserter(findings));
  std::ranges::copy(cuda::DescribeLibraries(), std::back_inserter(findings));
  const cuda::GpuSurvey gpus = cuda::SurveyGpus();
  findings.emplace_back("GPUs", gpus.count > 0 ? std::to_string(gpus.count) : "none: " + gpus.absence);
  try {
    const Hardware hardware = OpenHardware(options, &group);
    const std::string own = fmt::format("{} on {}, {}: passed its self-test", hardware.device->name(),
                                        HostName(), ByteSize(hardware.memory_bytes));
    for (int rank = 0; rank < group.size(); ++rank)
      findings.emplace_back(fmt::format("rank {}", rank), group.Broadcast(own, rank));
    findings.emplace_back("all-reduce", TestAllReduce(hardware, group));
  } catch (const Error& error) {
    findings.emplace_back("failure", error.what());
    report(findings);
    throw;
  }
  if (group.rank() == 0) report(findings);
}

}  // namespace graft
