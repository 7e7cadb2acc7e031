#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace graft {

// `mpirun -n RANKS graft worker ARGUMENTS` on this machine. None of its processes outlives this object, or
// this process, however that ends.
class LocalWorkers {
 public:
  LocalWorkers(int ranks, const std::vector<std::string>& arguments);
  LocalWorkers(const LocalWorkers&) = delete;
  LocalWorkers& operator=(const LocalWorkers&) = delete;
  ~LocalWorkers();

  // Empty while the group runs. Call it a few times a second.
  std::optional<int> ExitStatus();

 private:
  pid_t process_;
  std::optional<int> status_;
};

}  // namespace graft
