#pragma once

#include <functional>
#include <vector>

#include "kernels/device.h"

namespace graft {

inline constexpr int kCheckedAllReduceCount = 1 << 22;

// Sums kCheckedAllReduceCount floats over the group, and throws DeviceFailure if the result is wrong. Every
// rank must call it.
inline void CheckAllReduce(Device& device, const std::function<void(float*, int64_t)>& all_reduce, int rank,
                           int rank_count) {
  const std::vector<float> addends(kCheckedAllReduceCount, static_cast<float>(rank + 1));
  const Buffer buffer = device.AllocateCopy<float>(addends);
  all_reduce(As<float>(buffer), kCheckedAllReduceCount);
  const auto expected = static_cast<float>(rank_count * (rank_count + 1)) / 2;
  if (device.DownloadFloats(buffer.get(), kCheckedAllReduceCount) !=
      std::vector(kCheckedAllReduceCount, expected))
    throw DeviceFailure("the all-reduce gave a wrong sum on rank {}", rank);
}

}  // namespace graft
