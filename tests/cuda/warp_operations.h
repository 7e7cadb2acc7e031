#pragma once

#include <bit>

#include "kernels/cuda/primitives.cuh"
#include "tests/cuda/fibers.h"

// What the two files of emulated primitives share: address checks, and the register layouts of a warp's
// product.
namespace graft::cuda {

inline void RequireAligned(const void* address) {
  Require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "a misaligned 16-byte access");
}

inline void RequireShared(const void* address) {
  const std::span<std::byte> shared = CurrentThread().shared;
  RequireAligned(address);
  Require(address >= shared.data() && address < shared.data() + shared.size(),
          "an address outside shared memory");
}

template <typename Operands>
Operands& OfLane(const WarpOperands& warp, int lane) {
  return *static_cast<Operands*>(warp[lane]);
}

inline float HalfOf(uint32_t word, int half) {
  return std::bit_cast<float>(half == 0 ? word << 16 : word & 0xffff0000U);
}

template <size_t kColumns>
using Block = std::array<std::array<float, kColumns>, 16>;

inline void PutLeft(const Words& words, int lane, Block<16>& left) {
  for (int i = 0; i < 8; ++i)
    left[lane / 4 + (i % 4 < 2 ? 0 : 8)][lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8)] =
        HalfOf(words[i / 2], i % 2);
}

template <size_t kColumns>
void AddProduct(const Block<16>& left, const Block<kColumns>& right, const auto& sums_of_lane) {
  Block<kColumns> product{};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (size_t column = 0; column < kColumns; ++column)
        product[row][column] += left[row][k] * right[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (size_t i = 0; i < kColumns / 2; ++i)
      sums_of_lane(lane)[i / 4][i % 4] +=
          product[lane / 4 + (i % 4 < 2 ? 0 : 8)][i / 4 * 8 + lane % 4 * 2 + i % 2];
  }
}

}  // namespace graft::cuda
