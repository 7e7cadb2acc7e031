#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "worker/communicator.h"

namespace graft {

// This process's place among the ranks of one mpirun or srun; on its own it is a group of one. Make it once,
// and call it only from the thread that made it. Any MPI failure ends the whole group.
class MpiGroup final : public Communicator {
 public:
  static std::string Version();

  MpiGroup();
  // Waits for the other ranks, unless an exception is in flight: then the launcher must end them.
  ~MpiGroup() override;

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  // Among the ranks on this host.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }
  // The ranks on this host that may run on just the same cores as this one, itself included.
  int core_sharers() const { return core_sharers_; }

  // Returns the `bytes` of rank `from`. Every rank must call it.
  std::string Broadcast(std::string bytes, int from = 0) const;
  // Replaces `values` with their sum over all ranks. Every rank must call it.
  void Sum(float* values, int64_t count) const;

  void SendToOthers(std::string message) override;
  std::optional<std::string> TryReceive(int from) override;
  bool HasPendingSends() override;

 private:
  struct Outbox;

  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1, core_sharers_ = 1;
  std::unique_ptr<Outbox> outbox_;
};

}  // namespace graft
