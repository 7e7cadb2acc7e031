#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <vector>

#include "kernels/matrix.h"
#include "kernels/parallel_tasks.h"

namespace graft::cpu {

// Calls task(row) for every row. Each thread takes one run of rows, so they stay in its cache between ops.
void ParallelRows(int rows, const std::function<void(int)>& task);

// The rows of a product's task: few enough to balance threads, and to bound the shapes that oneDNN compiles.
inline constexpr int kTileRows = 96;

// Appends the pieces of `whole`, of at most `step` each.
void Split(Range whole, int step, std::vector<Range>& pieces);

// Working memory that only grows, aligned to a cache line. Its content is undefined.
class Scratch {
 public:
  template <typename T>
  T* Get(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes > capacity_) {
      memory_.reset(operator new(bytes, kAlignment));
      capacity_ = bytes;
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* memory) const { operator delete(memory, kAlignment); }
  };

  std::unique_ptr<void, Free> memory_;
  size_t capacity_ = 0;
};

}  // namespace graft::cpu
