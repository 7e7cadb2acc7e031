#pragma once

#include <deque>
#include <functional>

#include "kernels/cuda/runtime.h"
#include "tests/cuda/fibers.h"

namespace graft::cuda {

// The content of an emulated TensorMap.
struct TensorMapContent {
  Matrix matrix;
  int head_size, tile_rows;
};

// A GPU on the host. As on a real one, nothing that is queued happens before someone waits for it.
//
// Each thread of a block is a fiber, and each warp runs as far as it can before the next one starts, so that
// a missing barrier shows in one of the two orders. Shared memory starts as NaNs, an asynchronous load leaves
// NaNs until it is waited for, a wgmma or a tile store happens only then, and an allocation ends at a page
// that faults.
//
// GRAFT_SKIP_BARRIER=file:line leaves out that SyncThreads, to show that the tests would notice.
class Emulator final : public Runtime {
 public:
  enum class Order { kForward, kBackward };

  Emulator(Order order, bool hopper) : order_(order), hopper_(hopper) {}

  std::string name() const override { return "emulated GPU"; }
  // Few, so that each persistent block runs several tiles.
  int multiprocessor_count() const override { return 4; }
  bool is_hopper() const override { return hopper_; }
  TensorMap CreateTensorMap(const Matrix& matrix) const override;
  TensorMap CreateRaggedTensorMap(const Matrix& matrix, int head_size, int tile_rows) const override;
  std::byte* Allocate(size_t bytes, Memory kind) override;
  void Free(std::byte* memory, Memory kind) noexcept override;
  void Zero(void* memory, size_t bytes) override;
  void Copy(const void* from, size_t bytes, void* to) override;
  void Multiply(const BlasProduct& product) override;
  void Synchronize() override;

  void Launch(int64_t blocks, ClusterShape shape, const std::function<void()>& kernel);

  int launches = 0;
  int waits = 0;

 private:
  Order order_;
  bool hopper_;
  std::deque<std::function<void()>> stream_;
};

}  // namespace graft::cuda
