#pragma once

#include <vector>

#include "kernels/cuda/packs.cuh"

namespace graft::cuda {

// Gives each of a kernel's tasks a run of its blocks.
template <typename Task>
class BlockTable {
 public:
  struct Entry {
    Task task;
    int first_block;
  };

  struct Staged {
    GRAFT_DEVICE Entry Find() const {
      int low = 0;
      for (int high = count; high - low > 1;) {
        const int middle = (low + high) / 2;
        (entries[middle].first_block <= BlockIndex() ? low : high) = middle;
      }
      return entries[low];
    }

    const Entry* entries;
    int count;
  };

  void Add(const Task& task, int blocks) {
    entries_.push_back({task, std::exchange(blocks_, blocks_ + blocks)});
  }

  template <typename Kernel>
  void LaunchAll(CudaDevice& device, int shared_bytes) const {
    if (blocks_ > 0)
      Launch(device, blocks_, shared_bytes,
             Kernel{{device.Stage<Entry>(entries_), static_cast<int>(entries_.size())}});
  }

 private:
  std::vector<Entry> entries_;
  int blocks_ = 0;
};

}  // namespace graft::cuda
