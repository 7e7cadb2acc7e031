#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/gpus.h"

namespace graft::cuda {

// Both throw DeviceFailure if there is no NCCL.
std::string NcclVersion();
// Joins the current GPU to those of the other ranks, and returns Gpu::all_reduce.
std::function<void(float*, int64_t)> JoinNccl(const Rendezvous& rendezvous, cudaStream_t stream);

}  // namespace graft::cuda
