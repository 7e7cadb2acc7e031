#include "tests/cuda/emulator.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <vector>

namespace graft::cuda {
namespace {

constexpr size_t kPageBytes = 4096;

std::map<std::byte*, std::pair<void*, size_t>>& Mappings() {
  static std::map<std::byte*, std::pair<void*, size_t>> mappings;
  return mappings;
}

}  // namespace

std::byte* Emulator::Allocate(size_t bytes, Memory) {
  bytes = RoundUp<size_t>(bytes, 256);
  const size_t usable = RoundUp(bytes, kPageBytes);
  void* mapping = mmap(nullptr, usable + kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(mapping != MAP_FAILED && mprotect(mapping, usable, PROT_READ | PROT_WRITE) == 0,
          "the host has no memory");
  std::byte* memory = static_cast<std::byte*>(mapping) + usable - bytes;
  std::memset(memory, 0xff, bytes);
  Mappings()[memory] = {mapping, usable + kPageBytes};
  return memory;
}

void Emulator::Free(std::byte* memory, Memory) noexcept {
  Synchronize();
  const auto [mapping, bytes] = Mappings().extract(memory).mapped();
  munmap(mapping, bytes);
}

void Emulator::Zero(void* memory, size_t bytes) {
  stream_.emplace_back([=] { std::memset(memory, 0, bytes); });
}

void Emulator::Copy(const void* from, size_t bytes, void* to) {
  stream_.emplace_back([=] { std::memcpy(to, from, bytes); });
}

void Emulator::Multiply(const BlasProduct& product) {
  Require(product.lda >= (product.transpose_a ? product.k : product.m) &&
              product.ldb >= (product.transpose_b ? product.n : product.k) && product.ldc >= product.m,
          "a leading dimension is too small");
  stream_.emplace_back([product] {
    const auto* a = static_cast<const BFloat16*>(product.a);
    const auto* b = static_cast<const BFloat16*>(product.b);
    const Matrix columns_of_c{static_cast<std::byte*>(product.c), product.c_type, product.n, product.m,
                              product.ldc};
    for (int j = 0; j < product.n; ++j) {
      for (int i = 0; i < product.m; ++i) {
        float sum = 0;
        for (int k = 0; k < product.k; ++k) {
          sum += static_cast<float>(product.transpose_a ? a[k + i * product.lda] : a[i + k * product.lda]) *
                 static_cast<float>(product.transpose_b ? b[j + k * product.ldb] : b[k + j * product.ldb]);
        }
        sum *= product.alpha;
        if (product.beta == 1 && product.c_type == Type::kBFloat16) sum = static_cast<float>(BFloat16(sum));
        columns_of_c.Set(j, i, sum + (product.beta == 0 ? 0 : product.beta * columns_of_c.Get(j, i)));
      }
    }
  });
}

void Emulator::Synchronize() {
  ++waits;
  for (; !stream_.empty(); stream_.pop_front()) stream_.front()();
}

TensorMap Emulator::CreateTensorMap(const Matrix& matrix) const {
  return CreateRaggedTensorMap(matrix, matrix.columns, 64);
}

TensorMap Emulator::CreateRaggedTensorMap(const Matrix& matrix, int head_size, int tile_rows) const {
  Require(hopper_ && matrix.type == Type::kBFloat16 && matrix.columns % head_size == 0 && tile_rows <= 256 &&
              reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0 && matrix.stride % 8 == 0 &&
              head_size % 8 == 0,
          "no tensor map can describe this matrix");
  const TensorMapContent content{matrix, head_size, tile_rows};
  TensorMap map{};
  std::memcpy(map.bits.data(), &content, sizeof content);
  return map;
}

void Emulator::Launch(int64_t blocks, ClusterShape shape, const std::function<void()>& kernel) {
  Require(shape.block_count * shape.block_threads <= 1024 && shape.block_threads % 32 == 0 &&
              shape.shared_bytes <= (hopper_ ? 227 : 99) << 10 && blocks <= INT32_MAX &&
              blocks % shape.block_count == 0,
          "no GPU allows this launch");
  ++launches;
  stream_.emplace_back([=, backward = order_ == Order::kBackward] {
    const auto cluster_count = static_cast<int>(blocks / shape.block_count);
    for (int i = 0; i < cluster_count; ++i)
      RunCluster(backward ? cluster_count - 1 - i : i, shape, backward, kernel);
  });
}

}  // namespace graft::cuda
