#include <unistd.h>

#include <cstdio>

#include "kernels/cuda/gpus.h"
#include "tests/devices.h"
#include "tests/support.h"

namespace graft {

std::vector<DeviceCase> DevicesUnderTest() {
  return {{"Gpu", [] { return cuda::OpenGpu(0).device; }}};
}

namespace {

constexpr const char* kPeerFlag = "--nccl-peer";
constexpr int kNcclIdBytes = 128;

// NCCL refuses two ranks on one GPU unless it takes them for different hosts, which then talk over loopback.
void ConfigureNcclForOneGpu(const char* host_id) {
  setenv("NCCL_HOSTID", host_id, 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
}

// Doubles `values` on the GPU without waiting, and then sums them over the group.
std::vector<float> DoubleAndAllReduce(const cuda::Gpu& gpu, const std::vector<float>& values) {
  const Buffer buffer = gpu.device->AllocateCopy<float>(values);
  const Matrix row = Matrix::Dense(buffer.get(), Type::kFloat32, 1, static_cast<int>(values.size()));
  gpu.device->Run(ops::Add{row, row, row});
  gpu.all_reduce(As<float>(buffer), row.columns);
  return gpu.device->DownloadFloats(row);
}

// Rank 1. It reads the group's id from its standard input, joins one all-reduce, and then hangs until that
// input is closed.
[[noreturn]] void RunNcclPeer() {
  ConfigureNcclForOneGpu("rank-1");
  const auto read_id = [](std::string id) {
    if (std::fread(id.data(), 1, kNcclIdBytes, stdin) != kNcclIdBytes) std::_Exit(1);
    return id;
  };
  const cuda::Gpu gpu = cuda::OpenGpu(0, {.rank = 1, .ranks = 2, .broadcast = read_id});
  DoubleAndAllReduce(gpu, {10, 20, 30});
  std::getchar();
  std::_Exit(0);
}

TEST(Nccl, TwoRanksSumInStreamOrderAndAHungPeerTimesOut) {
  ConfigureNcclForOneGpu("rank-0");
  const std::string command = fmt::format("/proc/{}/exe {}", getpid(), kPeerFlag);
  // NOLINTNEXTLINE(bugprone-command-processor): the command has no outside input.
  const std::unique_ptr<FILE, int (*)(FILE*)> peer(popen(command.c_str(), "w"), pclose);
  const auto send_id = [&](std::string id) {
    std::fwrite(id.data(), 1, id.size(), peer.get());
    std::fflush(peer.get());
    return id;
  };
  const cuda::Gpu gpu = cuda::OpenGpu(0, {.rank = 0, .ranks = 2, .broadcast = send_id, .timeout_seconds = 3});

  EXPECT_EQ(DoubleAndAllReduce(gpu, {1, 2, 3}), (std::vector<float>{22, 44, 66}));
  EXPECT_THAT(Refusal<DeviceFailure>([&] { DoubleAndAllReduce(gpu, {1, 2, 3}); }), HasSubstr("timed out"));
  EXPECT_NO_THROW(gpu.device->Wait());
}

}  // namespace
}  // namespace graft

int main(int count, char** words) {
  constexpr int kSkipped = 77;
  if (count == 2 && std::string_view(words[1]) == graft::kPeerFlag) graft::RunNcclPeer();
  testing::InitGoogleTest(&count, words);
  const graft::cuda::GpuSurvey survey = graft::cuda::SurveyGpus();
  if (survey.count > 0) return RUN_ALL_TESTS();
  std::printf("skipped: %s\n", survey.absence.c_str());
  return kSkipped;
}
