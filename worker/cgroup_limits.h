#pragma once

#include <cstdint>
#include <limits>

#include "common/files.h"

namespace graft {

struct CgroupLimits {
  uint64_t memory_bytes = std::numeric_limits<uint64_t>::max();
  int cpu_count = std::numeric_limits<int>::max();  // The CPU quota, rounded up to whole cores.
};

// The tightest limits of this process's cgroups and their ancestors, in cgroup v1 and v2.
CgroupLimits ReadCgroupLimits(const Path& membership_file = "/proc/self/cgroup",
                              const Path& mount_directory = "/sys/fs/cgroup");

}  // namespace graft
