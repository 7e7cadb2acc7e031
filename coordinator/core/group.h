#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graft/v1/cluster.pb.h"

namespace graft {

// A job that has lost this many workers with no newer checkpoint gets a group to itself, so that the next
// loss can be laid at its door. At the second number it fails.
inline constexpr int kLossesUntilAlone = 2;
inline constexpr int kLossesUntilFailure = 5;

inline bool RunsAlone(const v1::JobRecord& job) { return job.losses() >= kLossesUntilAlone; }
inline int PriorityOf(const v1::JobRecord& job) { return job.job().spec().priority(); }

// One device, and the jobs booked on it. They all have one base and one priority.
class RankSlot {
 public:
  static constexpr size_t kJobLimit = 256;

  const std::vector<v1::JobRecord*>& jobs() const { return jobs_; }
  bool idle() const { return jobs_.empty(); }
  uint64_t booked_bytes() const {
    return booked_.base_bytes() + booked_.state_bytes() + booked_.pass_bytes();
  }
  // The tokens left to train.
  double load() const { return load_; }
  // Whether the job's base is the one that the rank loaded last.
  bool HasBaseOf(const v1::JobRecord& job) const;

  bool CouldHold(const v1::JobRecord& job) const;  // If it were idle.
  bool HasRoomFor(const v1::JobRecord& job) const;

  void Book(v1::JobRecord& job);
  void Unbook(const v1::JobRecord& job);
  // Call it when `info` or a job's progress has changed.
  void Recount();

  v1::RankInfo info;
  bool seen = false;  // Whether `info` has come.
  double heard_at = 0;
  uint64_t activity = 0;
  double active_at = 0;  // When `activity` last changed, or the rank was last given work.

 private:
  std::vector<v1::JobRecord*> jobs_;
  v1::Base base_;
  v1::MemoryNeeds booked_;
  double load_ = 0;
};

// The ranks of one mpirun: the unit that joins, leaves and fails.
struct Group {
  v1::GroupInfo info;
  std::vector<RankSlot> ranks;
  int ranks_seen = 0;
  bool draining = false;
  bool hung = false;
  double busy_at = 0;  // When it last had a job.

  bool open() const { return ranks_seen == std::ssize(ranks) && !draining && !hung; }
  bool idle() const;
  // Whether it may load the job's base, and its teacher's.
  bool Serves(const v1::Job& job) const;
  // Each job once.
  std::vector<v1::JobRecord*> Jobs() const;
  std::span<RankSlot> RanksOf(const v1::Placement& placement);
};

}  // namespace graft
