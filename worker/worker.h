#pragma once

#include <string>
#include <vector>

#include "rpc/connection_file.h"
#include "worker/hardware.h"

namespace graft {

struct WorkerOptions {
  ConnectionFile cluster;
  std::vector<std::string> bases;  // If any, the only ones to load.
  std::vector<Path> base_folders;  // Otherwise, where bases may be loaded from besides the hub.
  HardwareOptions hardware;
  double exit_when_idle_seconds = 0;  // 0: never.
};

// One rank's whole life. It returns when the group has been drained, by the coordinator or by a stop signal.
void RunWorker(const WorkerOptions& options);

}  // namespace graft
