#include "worker/cgroup_limits.h"

#include "tests/support.h"

namespace graft {
namespace {

TEST(CgroupLimitsTest, Version1TakesTheTightestAncestor) {
  const TestFolder root;
  WriteFile(root / "self", "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n0::/\n");
  WriteFile(root / "memory/slurm/memory.limit_in_bytes", "1000\n");
  WriteFile(root / "memory/slurm/job/memory.limit_in_bytes", "9223372036854771712\n");
  WriteFile(root / "cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
  WriteFile(root / "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  WriteFile(root / "cpu,cpuacct/slurm/job/cpu.cfs_quota_us", "-1\n");
  WriteFile(root / "cpu,cpuacct/slurm/job/cpu.cfs_period_us", "100000\n");
  const CgroupLimits limits = ReadCgroupLimits(root / "self", root.path());
  EXPECT_EQ(limits.memory_bytes, 1000U);
  EXPECT_EQ(limits.cpu_count, 3);
}

TEST(CgroupLimitsTest, Version2IgnoresUnlimitedEntries) {
  const TestFolder root;
  WriteFile(root / "self", "0::/pod/container\n");
  WriteFile(root / "pod/memory.max", "max\n");
  WriteFile(root / "pod/cpu.max", "50000 100000\n");
  WriteFile(root / "pod/container/memory.max", "2000\n");
  WriteFile(root / "pod/container/cpu.max", "max 100000\n");
  const CgroupLimits limits = ReadCgroupLimits(root / "self", root.path());
  EXPECT_EQ(limits.memory_bytes, 2000U);
  EXPECT_EQ(limits.cpu_count, 1);
}

}  // namespace
}  // namespace graft
