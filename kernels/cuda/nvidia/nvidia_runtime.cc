#include "kernels/cuda/nvidia/nvidia_runtime.h"

#include <cuda.h>
#include <fmt/format.h>

#include <bit>

#include "common/log.h"
#include "kernels/cuda/nvidia/library.h"

namespace graft::cuda {
namespace {

// For clean-up, which cannot throw. A fault that matters is sticky, and the next call reports it again.
void WarnOf(cudaError_t status) noexcept {
  if (status != cudaSuccess) WriteLog(LogLevel::kWarning, cudaGetErrorString(status));
}

struct DriverFunctions {
  Library library{"libcuda.so.1"};
  GRAFT_IMPORT(cuTensorMapEncodeTiled);
};

// The dimensions are listed from the innermost, which has no entry in `byte_strides`.
template <size_t kRank>
TensorMap EncodeTensorMap(void* base, const std::array<int64_t, kRank>& sizes,
                          const std::array<int64_t, kRank - 1>& byte_strides,
                          const std::array<int, kRank>& tile_shape) {
  static const DriverFunctions driver;
  std::array<cuuint32_t, kRank> element_strides;
  element_strides.fill(1);
  CUtensorMap map;
  const CUresult status = driver.cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, kRank, base, reinterpret_cast<const cuuint64_t*>(sizes.data()),
      reinterpret_cast<const cuuint64_t*>(byte_strides.data()),
      reinterpret_cast<const cuuint32_t*>(tile_shape.data()), element_strides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw DeviceFailure("cuTensorMapEncodeTiled returned {} for sizes [{}] and strides [{}]",
                        static_cast<int>(status), fmt::join(sizes, ", "), fmt::join(byte_strides, ", "));
  }
  return std::bit_cast<TensorMap>(map);
}

}  // namespace

void Check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) throw DeviceFailure("CUDA could not {}: {}", what, cudaGetErrorString(status));
}

NvidiaRuntime::NvidiaRuntime(int index) {
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
  name_ = fmt::format("cuda:{} ({}, sm_{}{})", index, properties.name, properties.major, properties.minor);
  if (properties.major < 8)
    throw DeviceFailure("{} is older than Ampere, and has no bf16. Pass --device cpu.", name_);
  multiprocessor_count_ = properties.multiProcessorCount;
  hopper_ = properties.major == 9 && properties.minor == 0;
  Check(cudaSetDevice(index), "use the GPU");

  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(stream, [](cudaStream_t made) { WarnOf(cudaStreamDestroy(made)); });
  void* workspace = nullptr;
  Check(cudaMalloc(&workspace, Blas::kWorkspaceBytes), "allocate cuBLASLt's workspace");
  workspace_.reset(workspace, [](void* made) { WarnOf(cudaFree(made)); });
  blas_ = std::make_unique<Blas>(stream, workspace);
}

TensorMap NvidiaRuntime::CreateTensorMap(const Matrix& matrix) const {
  return EncodeTensorMap<2>(matrix.data, {matrix.columns, matrix.rows}, {matrix.stride * SizeOf(matrix.type)},
                            {64, 64});
}

// TMA checks coordinates against each dimension by itself, so the rows are given two dimensions with the same
// stride, and the map starts `tile_rows` rows before the matrix. Coordinates (tile_rows - count, begin +
// count) then address row `begin`, and every row after the first `count` is out of bounds. The map's start
// may be unmapped memory, which faults if a tile is wholly out of bounds, and only then.
TensorMap NvidiaRuntime::CreateRaggedTensorMap(const Matrix& matrix, int head_size, int tile_rows) const {
  const int64_t element_bytes = SizeOf(matrix.type);
  const int64_t row_bytes = matrix.stride * element_bytes;
  return EncodeTensorMap<4>(matrix.Address(-tile_rows),
                            {head_size, matrix.columns / head_size, tile_rows, matrix.rows + 1},
                            {head_size * element_bytes, row_bytes, row_bytes}, {64, 1, tile_rows, 1});
}

// With unified addressing, pinned host memory has the same address on the GPU.
std::byte* NvidiaRuntime::Allocate(size_t bytes, Memory kind) {
  void* memory = nullptr;
  const cudaError_t status = kind == Memory::kDevice ? cudaMalloc(&memory, bytes)
                                                     : cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Clears it, or the next launch would be blamed.
    return nullptr;
  }
  Check(status, "allocate memory");
  return static_cast<std::byte*>(memory);
}

void NvidiaRuntime::Free(std::byte* memory, Memory kind) noexcept {
  if (cudaStreamSynchronize(stream()) != cudaSuccess) return;  // The context is lost, and its memory with it.
  WarnOf(kind == Memory::kDevice ? cudaFree(memory) : cudaFreeHost(memory));
}

void NvidiaRuntime::Zero(void* memory, size_t bytes) {
  Check(cudaMemsetAsync(memory, 0, bytes, stream()), "clear memory");
}

void NvidiaRuntime::Copy(const void* from, size_t bytes, void* to) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "copy memory");
}

void NvidiaRuntime::Synchronize() { Check(cudaStreamSynchronize(stream()), "finish its work"); }

}  // namespace graft::cuda
