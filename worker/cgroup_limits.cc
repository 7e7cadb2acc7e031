#include "worker/cgroup_limits.h"

#include <algorithm>
#include <fstream>
#include <sstream>

namespace graft {
namespace {

// An unlimited resource has no file, "max", or -1.
void ApplyLimits(const Path& cgroup, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (uint64_t bytes = 0; std::ifstream(cgroup / name) >> bytes)
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
  }
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    limits.cpu_count = static_cast<int>(std::min<int64_t>(limits.cpu_count, (quota + period - 1) / period));
}

}  // namespace

CgroupLimits ReadCgroupLimits(const Path& membership_file, const Path& mount_directory) {
  CgroupLimits limits;
  std::ifstream memberships(membership_file);
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLERS:PATH. A v1 hierarchy is mounted under its controllers' names, and v2 lists none.
    std::istringstream fields(line);
    std::string hierarchy_id, controllers, path;
    std::getline(fields, hierarchy_id, ':');
    std::getline(fields, controllers, ':');
    std::getline(fields, path);
    // The root is read too: a container may have its own cgroup mounted there.
    Path cgroup = mount_directory / controllers;
    ApplyLimits(cgroup, limits);
    for (const Path& component : Path(path).relative_path()) {
      cgroup /= component;
      ApplyLimits(cgroup, limits);
    }
  }
  return limits;
}

}  // namespace graft
