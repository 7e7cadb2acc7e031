#pragma once

#include <optional>
#include <string>

namespace graft {

// Messages between the ranks of a group. No call blocks on a peer that is itself making calls.
//
// As in MPI, a large message moves only while its sender is inside one of these calls, and its receiver then
// waits for the rest of it in TryReceive. So a rank must not block on anything else, such as an NCCL
// collective, while HasPendingSends() is true.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Messages from one rank arrive in order.
  virtual void SendToOthers(std::string message) = 0;
  virtual std::optional<std::string> TryReceive(int from) = 0;
  virtual bool HasPendingSends() = 0;
};

}  // namespace graft
