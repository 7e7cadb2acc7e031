#include "worker/hardware.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <thread>

#include "common/files.h"
#include "common/log.h"
#include "engine/self_test.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpus.h"
#include "worker/cgroup_limits.h"
#include "worker/mpi_group.h"

namespace graft {
namespace {

// What the system can give without swapping, or less under a container's or Slurm's limit.
uint64_t AvailableHostBytes() {
  uint64_t bytes = 0;
  std::ifstream memory("/proc/meminfo");
  for (std::string word; memory >> word;) {
    if (word == "MemAvailable:" && memory >> bytes) bytes *= 1024;
  }
  return std::min(bytes, ReadCgroupLimits().memory_bytes);
}

// OMP_NUM_THREADS may be a list, whose first entry is for the outermost parallel region. 0 if it is not set.
int ReadOpenMpThreadCount() {
  const std::string value = Environment("OMP_NUM_THREADS");
  int thread_count = 0;
  std::from_chars(value.data(), value.data() + value.size(), thread_count);
  return std::max(0, thread_count);
}

int ShareOfCores(const MpiGroup* group) {
  const int cores = CpuDevice::AvailableThreads();
  if (const int thread_count = ReadOpenMpThreadCount(); thread_count > 0)
    return std::min(thread_count, cores);
  const int quota_cores = ReadCgroupLimits().cpu_count;
  if (group == nullptr) return std::min(cores, quota_cores);
  const int threads = std::max(1, std::min(cores / group->core_sharers(), quota_cores / group->local_size()));
  const auto present = static_cast<int>(std::thread::hardware_concurrency());
  if (group->local_rank() == 0 && !Environment("OMPI_MCA_orte_bound_at_launch").empty() &&
      2 * threads * group->local_size() <= present) {
    LogWarning(
        "mpirun has bound this host's ranks to {} of its {} cores. Pass --bind-to none to use them all.",
        threads * group->local_size(), present);
  }
  return threads;
}

Hardware OpenCpu(const HardwareOptions& options, const MpiGroup* group) {
  auto device = std::make_unique<CpuDevice>(options.threads > 0 ? options.threads : ShareOfCores(group));
  const bool half = device->compute_type() == Type::kBFloat16;
  // The rest is for checkpoints on their way out, examples, and the system.
  const uint64_t share = AvailableHostBytes() / 10 * 7 / (group == nullptr ? 1 : group->local_size());
  Hardware hardware{std::move(device), half ? v1::DEVICE_CLASS_CPU_BFLOAT16 : v1::DEVICE_CLASS_CPU_FLOAT32,
                    options.memory_bytes > 0 ? options.memory_bytes : share};
  if (group != nullptr)
    hardware.all_reduce = [group](float* values, int64_t count) { group->Sum(values, count); };
  return hardware;
}

Hardware OpenCuda(const HardwareOptions& options, const MpiGroup* group, int gpus) {
  constexpr uint64_t kReserveBytes = uint64_t{3}
                                     << 29;  // For decoded weights, tables and the libraries' own needs.
  cuda::Rendezvous rendezvous;
  if (group != nullptr && group->size() > 1) {
    rendezvous = {group->rank(), group->size(),
                  [group](std::string bytes) { return group->Broadcast(std::move(bytes)); }};
  }
  // A launcher may show each rank only its own GPU.
  cuda::Gpu gpu = cuda::OpenGpu(group == nullptr ? 0 : group->local_rank() % gpus, rendezvous);
  const uint64_t usable = gpu.free_bytes - std::min(gpu.free_bytes, kReserveBytes);
  if (!gpu.all_reduce) gpu.all_reduce = [](float*, int64_t) {};  // The sum over one rank.
  return {std::move(gpu.device), v1::DEVICE_CLASS_CUDA,
          options.memory_bytes > 0 ? std::min(options.memory_bytes, usable) : usable,
          std::move(gpu.all_reduce)};
}

// 0 means the CPU. Under `auto`, a GPU that cannot be used is an error: training would be a hundred times
// slower.
int GpusToUse(const HardwareOptions& options) {
  if (options.device == "cpu") return 0;
  const cuda::GpuSurvey survey = cuda::SurveyGpus();
  if (survey.count == 0 && (survey.broken || options.device == "cuda")) {
    throw InputError("cannot use a GPU: {}. Pass --device cpu to do without.", survey.absence);
  }
  return survey.count;
}

}  // namespace

int DefaultRanks(const HardwareOptions& options) { return std::max(1, GpusToUse(options)); }

Hardware OpenHardware(const HardwareOptions& options, const MpiGroup* group) {
  const int gpus = GpusToUse(options);
  const std::string kind = gpus > 0 ? "GPU" : "CPU";
  if (group != nullptr && group->Broadcast(kind) != kind) {
    throw InputError("rank {} would use a {}, and rank 0 would not. A group has one kind of device.",
                     group->rank(), kind);
  }
  Hardware hardware = gpus > 0 ? OpenCuda(options, group, gpus) : OpenCpu(options, group);
  if (group != nullptr || gpus > 0) TestDevice(*hardware.device);
  return hardware;
}

}  // namespace graft
