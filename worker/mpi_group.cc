#include "worker/mpi_group.h"

#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <list>
#include <vector>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"

namespace graft {
namespace {

// Open MPI aborts in a Slurm step that provides no process manager interface.
bool IsSlurmStepWithoutPmi() {
  return !Environment("SLURM_STEP_ID").empty() && Environment("PMIX_RANK").empty() &&
         Environment("PMI_RANK").empty();
}

}  // namespace

struct MpiGroup::Outbox {
  struct Letter {
    std::string bytes;
    std::vector<MPI_Request> requests;
  };

  void DropDelivered() {
    letters.remove_if([](Letter& letter) {
      int delivered = 0;
      MPI_Testall(static_cast<int>(letter.requests.size()), letter.requests.data(), &delivered,
                  MPI_STATUSES_IGNORE);
      return delivered != 0;
    });
  }

  std::list<Letter> letters;
};

std::string MpiGroup::Version() {
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  return version.substr(0, version.find_first_of({',', '\n', '\0'}));
}

MpiGroup::MpiGroup() : outbox_(std::make_unique<Outbox>()) {
  if (IsSlurmStepWithoutPmi()) {
    const std::string task_count = Environment("SLURM_STEP_NUM_TASKS");
    if (task_count.empty() || task_count == "1") return;  // A group of one rank makes no MPI call.
    throw InputError(
        "the {} tasks of this Slurm step cannot form an MPI group. Start them with srun --mpi=pmix.",
        task_count);
  }
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);  // Without a launcher, start no daemon.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  // A library that cannot talk to its launcher makes each process a group of one rank.
  const std::string launched_size = Environment("OMPI_COMM_WORLD_SIZE");
  if (!launched_size.empty() && launched_size != std::to_string(size_)) {
    throw InputError("mpirun started {} ranks, but the MPI group has {}. Use the mpirun of {}.",
                     launched_size, size_, Version());
  }

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &local_rank_);
  MPI_Comm_size(host, &local_size_);
  cpu_set_t own;
  sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> all(local_size_);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, host);
  core_sharers_ = static_cast<int>(
      std::ranges::count_if(all, [&](const cpu_set_t& other) { return CPU_EQUAL(&own, &other); }));
  MPI_Comm_free(&host);
}

MpiGroup::~MpiGroup() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0 || std::uncaught_exceptions() > 0) return;
  for (outbox_->DropDelivered(); !outbox_->letters.empty(); outbox_->DropDelivered()) Sleep(0.001);
  MPI_Finalize();
}

std::string MpiGroup::Broadcast(std::string bytes, int from) const {
  if (size_ == 1) return bytes;
  int count = static_cast<int>(bytes.size());
  MPI_Bcast(&count, 1, MPI_INT, from, MPI_COMM_WORLD);
  bytes.resize(count);
  MPI_Bcast(bytes.data(), count, MPI_BYTE, from, MPI_COMM_WORLD);
  return bytes;
}

void MpiGroup::Sum(float* values, int64_t count) const {
  constexpr int64_t kSlice = 1 << 20;  // Small enough for the cache, and for MPI's int.
  for (int64_t first = 0; size_ > 1 && first < count; first += kSlice) {
    MPI_Allreduce(MPI_IN_PLACE, values + first, static_cast<int>(std::min(kSlice, count - first)), MPI_FLOAT,
                  MPI_SUM, MPI_COMM_WORLD);
  }
}

void MpiGroup::SendToOthers(std::string message) {
  if (size_ == 1) return;
  Outbox::Letter& letter = outbox_->letters.emplace_back(Outbox::Letter{std::move(message), {}});
  for (int to = 0; to < size_; ++to) {
    if (to == rank_) continue;
    MPI_Isend(letter.bytes.data(), static_cast<int>(letter.bytes.size()), MPI_BYTE, to, 0, MPI_COMM_WORLD,
              &letter.requests.emplace_back());
  }
}

bool MpiGroup::HasPendingSends() {
  outbox_->DropDelivered();
  return !outbox_->letters.empty();
}

std::optional<std::string> MpiGroup::TryReceive(int from) {
  outbox_->DropDelivered();
  int arrived = 0;
  MPI_Status status;
  // A probe looks before it moves messages along, so one that has only just come in takes a second.
  for (int probe = 0; probe < 2 && arrived == 0; ++probe)
    MPI_Iprobe(from, 0, MPI_COMM_WORLD, &arrived, &status);
  if (arrived == 0) return std::nullopt;
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  std::string message(count, '\0');
  MPI_Recv(message.data(), count, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return message;
}

}  // namespace graft
