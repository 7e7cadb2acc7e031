// For a build without the CUDA toolkit.

#include <filesystem>

#include "kernels/cuda/gpus.h"

namespace graft::cuda {

GpuSurvey SurveyGpus() {
  return {.absence = "this graft was built without the CUDA toolkit",
          .broken = std::filesystem::exists("/dev/nvidiactl")};
}

std::vector<std::pair<std::string, std::string>> DescribeLibraries() {
  return {{"CUDA", SurveyGpus().absence}};
}

Gpu OpenGpu(int, const Rendezvous&) { throw InputError("{}", SurveyGpus().absence); }

}  // namespace graft::cuda
