#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "kernels/ops.h"

namespace graft {

// A request for memory that the device cannot meet. The device stays usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// The device is broken, through no fault of one job. Its worker must exit.
class DeviceFailure : public Error {
 public:
  using Error::Error;
};

// Owns device memory. It must not outlive its device.
using Buffer = std::shared_ptr<std::byte>;

template <typename T>
T* As(const Buffer& buffer) {
  return reinterpret_cast<T*>(buffer.get());
}

// The sizes that suit a device. A job's result depends on `chunk` and `head`, to rounding.
struct RowLimits {
  int chunk;                // Rows of one job in one pass.
  int pass;                 // Rows of all jobs in one pass.
  int head;                 // Rows whose logits exist at one time.
  int head_size = 1 << 30;  // The largest that attention takes.
  int logit_alignment = 1;  // In elements, of each row of logits: GPT-2 has 50,257 to a row.
  // Whether a job with few neighbours may exceed `chunk` to fill the pass, as far as memory allows.
  bool grows_chunks = false;
  // Whether FrozenProduct dequantizes its weights to memory, so that a dequantized copy saves time.
  bool dequantizes_to_memory = false;
};

// On a CPU more rows gain little and cost memory. A GPU needs thousands to be busy.
inline constexpr RowLimits kHostRowLimits = {.chunk = 640, .pass = 640, .head = 320};
inline constexpr RowLimits kCudaRowLimits = {.chunk = 4096,
                                             .pass = 16384,
                                             .head = 1024,
                                             .head_size = 256,
                                             .logit_alignment = 64,
                                             .grows_chunks = true,
                                             .dequantizes_to_memory = true};

// Memory, and the ops of ops.h on it. Calls take effect in order, but perhaps later: only Download waits.
// One thread at a time may use a device.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual Type compute_type() const = 0;
  virtual RowLimits row_limits() const = 0;

  // Zeroed, and aligned to 256 bytes. Throws OutOfMemory.
  virtual Buffer Allocate(size_t bytes) = 0;
  // The same, but in the host's memory, where the device can still reach it.
  virtual Buffer AllocateOnHost(size_t bytes) { return Allocate(bytes); }
  virtual void Upload(const void* host, size_t bytes, void* to) = 0;
  virtual void Download(const void* from, size_t bytes, void* host) = 0;
  virtual void Run(const ops::Op& op) = 0;

  void Wait() { Download(nullptr, 0, nullptr); }

  template <typename T>
  Buffer AllocateCopy(std::span<const T> values) {
    Buffer buffer = Allocate(values.size_bytes());
    Upload(values.data(), values.size_bytes(), buffer.get());
    return buffer;
  }

  std::vector<float> DownloadFloats(const void* from, size_t count) {
    std::vector<float> values(count);
    Download(from, count * sizeof(float), values.data());
    return values;
  }
  std::vector<float> DownloadFloats(const Matrix& dense) {
    return DownloadFloats(dense.data, static_cast<size_t>(dense.rows) * dense.columns);
  }
};

}  // namespace graft
