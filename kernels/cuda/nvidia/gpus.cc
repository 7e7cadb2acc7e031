#include "kernels/cuda/gpus.h"

#include "kernels/all_reduce_check.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/nvidia/all_reduce.h"
#include "kernels/cuda/nvidia/nvidia_runtime.h"

namespace graft::cuda {
namespace {

std::string CudaVersion(cudaError_t (*ask)(int*)) {
  int version = 0;
  Check(ask(&version), "give its version");
  return version == 0 ? "none" : fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

GpuSurvey SurveyGpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {.count = count};
  int driver = 0;
  if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return {.absence = "there is no NVIDIA driver"};
  return {.absence = cudaGetErrorString(status), .broken = status != cudaErrorNoDevice};
}

std::vector<std::pair<std::string, std::string>> DescribeLibraries() {
  const auto attempt = [](const auto& describe) -> std::string {
    try {
      return describe();
    } catch (const DeviceFailure& error) {
      return error.what();
    }
  };
  return {{"CUDA driver", attempt([] { return CudaVersion(cudaDriverGetVersion); })},
          {"CUDA runtime", fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)},
          {"cuBLASLt", attempt(Blas::Version)},
          {"NCCL", attempt(NcclVersion)}};
}

Gpu OpenGpu(int index, const Rendezvous& rendezvous) {
  auto runtime = std::make_unique<NvidiaRuntime>(index);
  cudaStream_t stream = runtime->stream();
  auto device = std::make_unique<CudaDevice>(std::move(runtime));
  Gpu gpu;
  if (rendezvous.broadcast) {
    gpu.all_reduce = [&device = *device, sum = JoinNccl(rendezvous, stream)](float* values, int64_t count) {
      device.Flush();
      sum(values, count);
    };
  }
  gpu.device = std::move(device);
  if (gpu.all_reduce) CheckAllReduce(*gpu.device, gpu.all_reduce, rendezvous.rank, rendezvous.ranks);
  size_t free = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total), "count its memory");
  gpu.free_bytes = free;
  return gpu;
}

}  // namespace graft::cuda
