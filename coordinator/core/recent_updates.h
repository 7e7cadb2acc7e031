#pragma once

#include <deque>

#include "graft/v1/job.pb.h"

namespace graft {

// The updates that a job's worker has reported since its checkpoint, which holds the others. Never stored.
class RecentUpdates {
 public:
  const std::deque<v1::Update>& all() const { return updates_; }

  void Add(const v1::Update& update) {
    constexpr size_t kLimit = 100'000;
    while (!updates_.empty() && updates_.back().step() >= update.step()) updates_.pop_back();
    if (updates_.size() == kLimit) updates_.pop_front();
    updates_.push_back(update);
  }

  void DropThrough(int step) {
    while (!updates_.empty() && updates_.front().step() <= step) updates_.pop_front();
  }

 private:
  std::deque<v1::Update> updates_;
};

}  // namespace graft
