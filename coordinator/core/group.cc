#include "coordinator/core/group.h"

#include <algorithm>

#include "common/files.h"

namespace graft {

bool RankSlot::HasBaseOf(const v1::JobRecord& job) const {
  return base_.fingerprint() == job.job().base().fingerprint() &&
         base_.quantization() == job.job().base().quantization();
}

bool RankSlot::CouldHold(const v1::JobRecord& job) const {
  const v1::MemoryNeeds& needs = job.needs(info.device_class());
  return needs.base_bytes() + needs.state_bytes() + needs.pass_bytes() <= info.memory_bytes();
}

bool RankSlot::HasRoomFor(const v1::JobRecord& job) const {
  if (idle()) return CouldHold(job);
  const v1::MemoryNeeds& needs = job.needs(info.device_class());
  const uint64_t bytes = needs.base_bytes() + booked_.state_bytes() + needs.state_bytes() +
                         std::max(booked_.pass_bytes(), needs.pass_bytes());
  return jobs_.size() < kJobLimit && bytes <= info.memory_bytes() &&
         PriorityOf(job) == PriorityOf(*jobs_[0]) && HasBaseOf(job);
}

void RankSlot::Book(v1::JobRecord& job) {
  jobs_.push_back(&job);
  base_ = job.job().base();
  Recount();
}

void RankSlot::Unbook(const v1::JobRecord& job) {
  std::erase(jobs_, &job);
  Recount();
}

void RankSlot::Recount() {
  booked_.Clear();
  load_ = 0;
  for (const v1::JobRecord* job : jobs_) {
    const v1::MemoryNeeds& needs = job->needs(info.device_class());
    booked_.set_base_bytes(needs.base_bytes());
    booked_.set_state_bytes(booked_.state_bytes() + needs.state_bytes());
    booked_.set_pass_bytes(std::max(booked_.pass_bytes(), needs.pass_bytes()));
    load_ += job->tokens_per_step() * (job->job().steps() - job->progress().step()) / job->ranks();
  }
}

bool Group::idle() const { return std::ranges::all_of(ranks, &RankSlot::idle); }

bool Group::Serves(const v1::Job& job) const {
  const auto may_load = [&](const v1::Base& base) {
    if (!info.base_fingerprints().empty())
      return std::ranges::contains(info.base_fingerprints(), base.fingerprint());
    return !base.revision().empty() ||
           std::ranges::any_of(info.base_folders(),
                               [&](const std::string& folder) { return IsInside(base.name(), folder); });
  };
  return may_load(job.base()) && (!job.teacher().has_base() || may_load(job.teacher().base()));
}

std::vector<v1::JobRecord*> Group::Jobs() const {
  std::vector<v1::JobRecord*> jobs;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    std::ranges::copy_if(ranks[rank].jobs(), std::back_inserter(jobs),
                         [&](const v1::JobRecord* job) { return job->placement().rank() == rank; });
  }
  return jobs;
}

std::span<RankSlot> Group::RanksOf(const v1::Placement& placement) {
  return placement.sharded() ? std::span(ranks) : std::span(ranks).subspan(placement.rank(), 1);
}

}  // namespace graft
