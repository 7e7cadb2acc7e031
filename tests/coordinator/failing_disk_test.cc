// A whole save, from the worker's HDF5 file to the coordinator's database, on a disk that fails at each of
// its operations in turn. This program replaces those functions of the C library, for HDF5 and SQLite too.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>

#include "checkpoints/checkpoint.h"
#include "coordinator/coordinator.h"
#include "coordinator/recovery.h"
#include "graft/v1/worker.grpc.pb.h"
#include "rpc/connection.h"
#include "tests/coordinator/sample_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

constexpr std::string_view kDiskName = "failing-disk";
constexpr int kNever = 1 << 30;
std::atomic<int> operations_left = kNever;
std::atomic<bool> recovers = false;  // After one failure.

bool Fails(std::string_view path) {
  if (!path.contains(kDiskName)) return false;
  const int left = --operations_left;
  return left == -1 || (left < 0 && !recovers);
}

bool Fails(int descriptor) {
  std::error_code ignored;
  return Fails(std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", descriptor), ignored).native());
}

template <typename Result, typename... Arguments>
Result CallUnless(bool fails, const char* name, Arguments... arguments) {
  if (!fails) return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
  errno = ENOSPC;
  return -1;
}

// Returns whether the coordinator accepted it.
bool Save(const Coordinator& coordinator, const Path& spool, int step) try {
  Checkpoint checkpoint{
      .parameters = {{"w", 1, 1, 0}}, .weights = {1}, .first_moments = {2}, .second_moments = {3}};
  checkpoint.job = SampleJob("a", 10).job();
  checkpoint.progress.set_step(step);
  checkpoint.metrics.resize(step);
  WriteCheckpoint(checkpoint, spool);

  v1::Attempt attempt;
  attempt.set_job_id("a");
  attempt.set_number(1);
  v1::CommitPart part;
  *part.mutable_header() = SampleCommit(attempt, v1::CommitHeader::OUTCOME_SAVED, step);
  part.mutable_header()->set_checkpoint_bytes(file_size(spool));
  const Connection connection(ConnectionFile::Read(coordinator.worker_file()));
  v1::Workers::Stub stub(connection.channel());
  connection.Send(stub, &v1::Workers::Stub::Commit, [&](const auto& send) {
    send(part);
    part.set_data(ReadFile(spool));
    send(part);
  });
  return true;
} catch (const Error&) {
  return false;
}

// Returns whether the disk was asked for that many operations.
bool SaveWithFailureAt(int operation) {
  const TestFolder folder;
  const Path disk = folder / std::string(kDiskName);
  bool accepted = false;
  bool failed = false;
  {
    Coordinator coordinator({.folder = disk});
    coordinator.state().Transact([](Cluster& cluster, double now) {
      SubmitSample(cluster, "ada", SampleJob("a", 10), now);
      cluster.Heartbeat(SampleHeartbeat("g"), now);
      cluster.Tick(now);
    });
    EXPECT_TRUE(Save(coordinator, disk / "spool.h5", 1));
    operations_left = operation;
    accepted = Save(coordinator, disk / "spool.h5", 2);
    failed = operations_left < 0;
  }
  operations_left = kNever;

  State reopened(disk, {});
  ReconcileCheckpoints(reopened);
  reopened.Sweep(0);
  const v1::JobRecord job =
      reopened.Transact([](Cluster& cluster, double) { return *cluster.jobs().Find("a"); });
  EXPECT_GE(job.saved().step(), accepted ? 2 : 1);
  EXPECT_EQ(ReadCheckpoint(disk / "checkpoints" / job.checkpoint()).progress.step(), job.saved().step());
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(disk / "checkpoints"), {}), job.saved().step());
  return failed;
}

TEST(FullDiskTest, FailedCancelIsUndoneAndStatusStillWorks) {
  const TestFolder directory;
  State state(directory / std::string(kDiskName), {});
  state.Transact([](Cluster& cluster, double now) { SubmitSample(cluster, "ada", SampleJob("a", 10), now); });
  Desk desk(state);
  v1::Token caller;
  caller.set_user("ada");
  v1::ControlRequest request;
  request.mutable_selection()->add_jobs("a");
  request.set_action(v1::ControlRequest::ACTION_CANCEL);
  const auto get_state = [&] { return desk.Status(caller, request.selection()).jobs(0).record().state(); };

  recovers = false;
  operations_left = 0;
  EXPECT_THROW(desk.Control(caller, request), Error);
  EXPECT_EQ(get_state(), v1::JOB_STATE_QUEUED);
  operations_left = kNever;
  state.Transact([](Cluster& cluster, double now) { cluster.Tick(now); });
  EXPECT_EQ(get_state(), v1::JOB_STATE_QUEUED);
}

TEST(Saving, AFailureOrAFullDiskAtAnyOperationLeavesAWholeCheckpoint) {
  for (const bool once : {true, false}) {
    recovers = once;
    int operation = 0;
    while (SaveWithFailureAt(operation) && !HasFailure()) ++operation;
    EXPECT_GT(operation, 15) << "HDF5 or SQLite got around the replaced functions";
  }
}

}  // namespace
}  // namespace graft

using graft::CallUnless;
using graft::Fails;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  return CallUnless<int>((flags & O_CREAT) != 0 && Fails(path), "open", path, flags, mode);
}
ssize_t write(int file, const void* bytes, size_t count) {
  return CallUnless<ssize_t>(Fails(file), "write", file, bytes, count);
}
ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t at) {
  return CallUnless<ssize_t>(Fails(file), "pwrite64", file, bytes, count, at);
}
ssize_t pwrite(int file, const void* bytes, size_t count, off_t at) {
  return pwrite64(file, bytes, count, at);
}
int fsync(int file) { return CallUnless<int>(Fails(file), "fsync", file); }
int fdatasync(int file) { return CallUnless<int>(Fails(file), "fdatasync", file); }
int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
  return CallUnless<int>(Fails(to), "renameat2", from_folder, from, to_folder, to, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
