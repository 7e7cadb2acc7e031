#include "coordinator/core/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

#include "common/text.h"

namespace graft {
namespace {

// A move costs a checkpoint and perhaps loading a base, so a job must have settled and have time left.
constexpr double kSettlingSeconds = 3;
constexpr double kWorthMovingSeconds = 10;

bool NeedsAllRanks(const v1::JobRecord& job) { return job.job().spec().ranks() == "all"; }

bool MayBeSharded(const v1::JobRecord& job, const Group& group) {
  return job.job().spec().ranks() == "auto" && job.job().spec().train().batch_size() > 1 &&
         group.ranks.size() > 1;
}

// Whether `holds` is true of the ranks that the job needs: of all, or of one.
template <typename Holds>
bool OnNeededRanks(const v1::JobRecord& job, const Group& group, Holds holds) {
  return NeedsAllRanks(job) ? std::ranges::all_of(group.ranks, holds)
                            : std::ranges::any_of(group.ranks, holds);
}

// Whether the group could ever run the job.
bool Suits(const Group& group, const v1::JobRecord& job) {
  return group.open() && group.Serves(job.job()) &&
         OnNeededRanks(job, group, [&](const RankSlot& rank) { return rank.CouldHold(job); });
}

bool HasLoner(const Group& group) {
  return std::ranges::any_of(group.ranks,
                             [](const RankSlot& rank) { return !rank.idle() && RunsAlone(*rank.jobs()[0]); });
}

bool FitsEveryRank(const Group& group, const v1::JobRecord& job) {
  return std::ranges::all_of(group.ranks, [&](const RankSlot& rank) {
    return rank.HasRoomFor(job) || std::ranges::contains(rank.jobs(), &job);
  });
}

class SchedulingRound {
 public:
  SchedulingRound(JobQueue& queue, Groups& groups, double now, SchedulerActions& actions)
      : queue_(queue), groups_(groups), now_(now), actions_(actions) {}

  void PlaceQueuedJobs() {
    std::set<const Line*> passed;
    while (Line* line = queue_.Next(passed)) {
      if (TryToPlace(line->first())) continue;
      Wait(*line);
      passed.insert(line);
    }
  }

  void FeedIdleRanks() {
    std::vector<std::pair<Group*, RankSlot*>> idle;
    for (auto& [id, group] : groups_) {
      for (RankSlot& rank : group.ranks) {
        if (rank.idle() && Available(group)) idle.emplace_back(&group, &rank);
      }
    }
    if (idle.empty() || AnyReleasing()) return;  // Jobs that are on their way back will take idle ranks.
    std::vector<RankSlot*> donors = BusyRanks();
    std::erase_if(idle, [&](const auto& target) { return MoveJobs(donors, *target.first, *target.second); });
    for (const auto& [group, rank] : idle) {
      if (reserved_.insert(group).second) SpreadOneJob(*group);
    }
  }

 private:
  bool Available(const Group& group) const {
    return group.open() && !reserved_.contains(&group) && !HasLoner(group);
  }

  bool TryToPlace(v1::JobRecord& job) {
    Group* best_group = nullptr;
    const RankSlot* best = nullptr;
    size_t idle_ranks = 0;
    const auto cost = [&](const RankSlot& rank) {
      return std::tuple(rank.load(), rank.jobs().size(), !rank.HasBaseOf(job));
    };
    for (auto& [id, group] : groups_) {
      for (const RankSlot& rank : group.ranks) {
        if (!rank.HasRoomFor(job) || !Available(group) || !group.Serves(job.job())) continue;
        if ((RunsAlone(job) && !group.idle()) || (NeedsAllRanks(job) && !FitsEveryRank(group, job))) break;
        idle_ranks += rank.idle() ? 1 : 0;
        if (best != nullptr && cost(*best) <= cost(rank)) continue;
        best_group = &group;
        best = &rank;
      }
    }
    if (best == nullptr) return false;
    const bool sharded =
        NeedsAllRanks(job) ? best_group->ranks.size() > 1 : WouldLeaveRanksIdle(job, *best_group, idle_ranks);
    actions_.Place(job, *best_group, sharded ? 0 : best->info.rank(), sharded);
    return true;
  }

  bool WouldLeaveRanksIdle(const v1::JobRecord& job, const Group& group, size_t idle_ranks) const {
    if (!MayBeSharded(job, group) || !FitsEveryRank(group, job)) return false;
    const bool has_idle_rank = std::ranges::any_of(group.ranks, &RankSlot::idle);
    return (has_idle_rank && queue_.size() < idle_ranks) ||
           queue_.size() + group.Jobs().size() < group.ranks.size();
  }

  // Nothing that comes later in the round is placed on the group that the line reserves, so room will come.
  void Wait(Line& line) {
    const v1::JobRecord& job = line.first();
    Group* chosen = nullptr;
    bool any_suits = false;
    const auto cost = [&](const Group& group) {
      return std::tuple(Victims(group, job).empty(), group.info.id() != line.reserved_group,
                        group.ranks[0].load());
    };
    for (auto& [id, group] : groups_) {
      if (!Suits(group, job)) continue;
      any_suits = true;
      if (!reserved_.contains(&group) && (chosen == nullptr || cost(group) < cost(*chosen))) chosen = &group;
    }
    line.reason = any_suits ? "for room on a worker" : WhyNoGroupSuits(job);
    if (chosen == nullptr) return;
    reserved_.insert(chosen);
    line.reserved_group = chosen->info.id();
    for (const RankSlot* rank : Victims(*chosen, job)) {
      line.reason = "for jobs of a lower priority to be saved";
      for (v1::JobRecord* victim : rank->jobs()) actions_.Release(*victim, "for a job of a higher priority");
    }
  }

  // The busy ranks that would have to be cleared for the job. Empty if it may not clear them.
  static std::vector<const RankSlot*> Victims(const Group& group, const v1::JobRecord& job) {
    const auto outranked = [&](const RankSlot& rank) {
      return !rank.idle() && PriorityOf(*rank.jobs()[0]) < PriorityOf(job);
    };
    std::vector<const RankSlot*> victims;
    const bool whole_group = NeedsAllRanks(job) || RunsAlone(job) || HasLoner(group);
    for (const RankSlot& rank : group.ranks) {
      if (outranked(rank)) {
        if (!whole_group && rank.CouldHold(job)) return {&rank};
        if (whole_group) victims.push_back(&rank);
      } else if (whole_group && !rank.idle() && (RunsAlone(job) || !rank.HasRoomFor(job))) {
        return {};
      }
    }
    return victims;
  }

  std::string WhyNoGroupSuits(const v1::JobRecord& job) const {
    const RankSlot* largest = nullptr;
    bool any_open = false;
    for (const auto& [id, group] : groups_) {
      any_open = any_open || group.open();
      if (!group.open() || !group.Serves(job.job())) continue;
      for (const RankSlot& rank : group.ranks) {
        if (!rank.CouldHold(job) &&
            (largest == nullptr || rank.info.memory_bytes() > largest->info.memory_bytes()))
          largest = &rank;
      }
    }
    if (!any_open) return "for a worker to join";
    if (largest == nullptr) {
      return fmt::format("for a worker that may load {}{}: start one with --base or --allow-folder",
                         job.job().base().name(),
                         job.job().teacher().has_base() ? " and " + job.job().teacher().base().name() : "");
    }
    const v1::MemoryNeeds& needs = job.needs(largest->info.device_class());
    return fmt::format("{}: it needs {}, and a rank has at most {}", kFitsNoWorker,
                       ByteSize(needs.base_bytes() + needs.state_bytes() + needs.pass_bytes()),
                       ByteSize(largest->info.memory_bytes()));
  }

  bool AnyReleasing() const {
    for (const auto& [id, group] : groups_) {
      if (std::ranges::any_of(group.Jobs(),
                              [](const v1::JobRecord* job) { return job->placement().releasing(); }))
        return true;
    }
    return false;
  }

  // The ranks that have a job to spare.
  std::vector<RankSlot*> BusyRanks() {
    std::vector<RankSlot*> ranks;
    for (auto& [id, group] : groups_) {
      for (RankSlot& rank : group.ranks) {
        if (rank.jobs().size() > 1) ranks.push_back(&rank);
      }
    }
    std::ranges::stable_sort(ranks, std::greater(), &RankSlot::load);
    return ranks;
  }

  bool WorthMoving(const v1::JobRecord& job) const {
    const double speed = job.progress().steps_per_second();
    return !job.placement().releasing() && now_ - job.placement().since() >= kSettlingSeconds && speed > 0 &&
           (job.job().steps() - job.progress().step()) / speed >= kWorthMovingSeconds;
  }

  // Up to half of a donor's jobs leave it. Back in the queue they go to the ranks with the least to do.
  bool MoveJobs(std::vector<RankSlot*>& donors, const Group& group, const RankSlot& target) {
    for (auto donor = donors.begin(); donor != donors.end(); ++donor) {
      size_t moved = 0;
      for (v1::JobRecord* job : (*donor)->jobs()) {
        if (moved == (*donor)->jobs().size() / 2) break;
        if (job->placement().sharded() || NeedsAllRanks(*job) || !WorthMoving(*job)) continue;
        if (!target.HasRoomFor(*job) || !group.Serves(job->job())) continue;
        actions_.Release(*job, "to move to an idle rank");
        ++moved;
      }
      if (moved == 0) continue;
      donors.erase(donor);
      return true;
    }
    return false;
  }

  void SpreadOneJob(const Group& group) {
    const std::vector<v1::JobRecord*> jobs = group.Jobs();
    // With others queued or on their way, the job would come back on one rank again.
    if (queue_.size() + jobs.size() >= group.ranks.size()) return;
    for (v1::JobRecord* job : jobs) {
      if (!MayBeSharded(*job, group) || !WorthMoving(*job) || !FitsEveryRank(group, *job)) continue;
      actions_.Release(*job, "to be sharded over its group's idle ranks");
      return;
    }
  }

  JobQueue& queue_;
  Groups& groups_;
  double now_;
  SchedulerActions& actions_;
  std::set<const Group*> reserved_;
};

}  // namespace

void Schedule(JobQueue& queue, Groups& groups, double now, SchedulerActions& actions) {
  SchedulingRound round(queue, groups, now, actions);
  round.PlaceQueuedJobs();
  round.FeedIdleRanks();
}

}  // namespace graft
