#include "kernels/cuda/nvidia/all_reduce.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

#include <algorithm>
#include <exception>
#include <thread>

#include "common/clock.h"
#include "common/log.h"
#include "kernels/cuda/nvidia/library.h"
#include "kernels/cuda/nvidia/nvidia_runtime.h"

namespace graft::cuda {
namespace {

struct NcclFunctions {
  Library library{fmt::format("libnccl.so.{}", NCCL_MAJOR)};
  GRAFT_IMPORT(ncclAllReduce);
  GRAFT_IMPORT(ncclCommAbort);
  GRAFT_IMPORT(ncclCommDestroy);
  GRAFT_IMPORT(ncclCommGetAsyncError);
  GRAFT_IMPORT(ncclCommInitRank);
  GRAFT_IMPORT(ncclGetErrorString);
  GRAFT_IMPORT(ncclGetLastError);
  GRAFT_IMPORT(ncclGetUniqueId);
  GRAFT_IMPORT(ncclGetVersion);
};

const NcclFunctions& Nccl() {
  static const NcclFunctions functions;
  return functions;
}

void CheckNccl(ncclResult_t status, const char* what) {
  if (status != ncclSuccess) {
    throw DeviceFailure("NCCL could not {}: {}. {}", what, Nccl().ncclGetErrorString(status),
                        Nccl().ncclGetLastError(nullptr));
  }
}

class NcclGroup {
 public:
  NcclGroup(const Rendezvous& rendezvous, cudaStream_t stream)
      : stream_(stream), timeout_seconds_(rendezvous.timeout_seconds) {
    ncclUniqueId id{};
    if (rendezvous.rank == 0) CheckNccl(nccl_.ncclGetUniqueId(&id), "start a group");
    std::ranges::copy(rendezvous.broadcast({id.internal, sizeof id.internal}), id.internal);
    CheckNccl(nccl_.ncclCommInitRank(&communicator_, rendezvous.ranks, id, rendezvous.rank),
              "join the group, which needs one GPU a rank");
  }
  NcclGroup(const NcclGroup&) = delete;
  ~NcclGroup() { Leave(/*abort=*/std::uncaught_exceptions() > 0); }

  void AllReduce(float* values, int64_t count) {
    try {
      CheckNccl(nccl_.ncclAllReduce(values, values, count, ncclFloat32, ncclSum, communicator_, stream_),
                "sum gradients");
      WaitForStream();
    } catch (const DeviceFailure&) {
      Leave(/*abort=*/true);  // Otherwise every later wait for the stream would hang.
      throw;
    }
  }

 private:
  void WaitForStream() const {
    const double deadline = SteadySeconds() + timeout_seconds_;
    while (true) {
      ncclResult_t state = ncclSuccess;
      CheckNccl(nccl_.ncclCommGetAsyncError(communicator_, &state), "give its state");
      CheckNccl(state, "reach the other ranks");
      const cudaError_t status = cudaStreamQuery(stream_);
      if (status != cudaErrorNotReady) {
        Check(status, "finish an all-reduce");
        return;
      }
      if (SteadySeconds() > deadline)
        throw DeviceFailure("an NCCL all-reduce timed out: another rank did not join it within {} s",
                            timeout_seconds_);
      std::this_thread::yield();
    }
  }

  // After a failure the other ranks may never join in, and only aborting does not wait for them.
  void Leave(bool abort) noexcept {
    ncclComm_t communicator = std::exchange(communicator_, nullptr);
    if (communicator == nullptr) return;
    const ncclResult_t status =
        abort ? nccl_.ncclCommAbort(communicator) : nccl_.ncclCommDestroy(communicator);
    if (status != ncclSuccess) WriteLog(LogLevel::kWarning, nccl_.ncclGetErrorString(status));
  }

  const NcclFunctions& nccl_ = Nccl();
  ncclComm_t communicator_ = nullptr;
  cudaStream_t stream_;
  double timeout_seconds_;
};

}  // namespace

std::string NcclVersion() {
  int version = 0;
  CheckNccl(Nccl().ncclGetVersion(&version), "give its version");
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::function<void(float*, int64_t)> JoinNccl(const Rendezvous& rendezvous, cudaStream_t stream) {
  return std::bind_front(&NcclGroup::AllReduce, std::make_shared<NcclGroup>(rendezvous, stream));
}

}  // namespace graft::cuda
#else
namespace graft::cuda {

std::string NcclVersion() {
  throw DeviceFailure("this graft was built without NCCL, so a group can have only one GPU");
}

std::function<void(float*, int64_t)> JoinNccl(const Rendezvous&, cudaStream_t) {
  throw DeviceFailure("{}", NcclVersion());
}

}  // namespace graft::cuda
#endif
