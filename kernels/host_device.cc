#include "kernels/host_device.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/text.h"

namespace graft {

// Mapped rather than malloc'ed: it comes zeroed, may use huge pages, and goes back to the system when freed.
Buffer HostDevice::Allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw OutOfMemory("the system refused {} of memory", ByteSize(bytes));
  madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

void HostDevice::Upload(const void* host, size_t bytes, void* to) {
  std::copy_n(static_cast<const std::byte*>(host), bytes, static_cast<std::byte*>(to));
}

void HostDevice::Download(const void* from, size_t bytes, void* host) { Upload(from, bytes, host); }

}  // namespace graft
