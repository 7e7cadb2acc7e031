#pragma once

#include <algorithm>
#include <vector>

#include "kernels/ops.h"

// How attention is cut into tasks, and which keys each query sees.
namespace graft::cpu {

// The heads that share one head of keys, over one tree of segments. Their blocks of queries are dealt out in
// turn to `shares` neighbouring tasks, of which this is one.
struct AttentionTask {
  Range segments;
  int key_head, share, shares;
};

// A short tree is one task, which loads its keys once. An even number divides better among threads.
inline int SharesOfLongTree(const ops::AttentionShape& shape) {
  return shape.group() == 1 ? 1 : RoundUp(shape.group(), 2);
}

inline std::vector<AttentionTask> PlanTasks(const ops::Attention& op) {
  constexpr int kShortTreeQueries = 256;
  std::vector<AttentionTask> tasks;
  for (int begin = 0, end = 0; begin < std::ssize(op.segments); begin = end) {
    int queries = 0;
    for (; end == begin || (end < std::ssize(op.segments) && op.segments[end].parent >= 0); ++end) {
      queries += op.segments[end].queries.count;
    }
    const int shares = queries > kShortTreeQueries ? SharesOfLongTree(op.shape) : 1;
    for (int i = 0; i < op.shape.heads / op.shape.group() * shares; ++i)
      tasks.push_back({{begin, end - begin}, i / shares, i % shares, shares});
  }
  return tasks;
}

// The keys that one of a tree's segments can see, from its root's to its own.
class Lineage {
 public:
  explicit Lineage(const ops::Attention& op) : segments_(op.segments), window_(op.shape.window) {}

  // Returns how many keys stay in their places.
  int MoveTo(int index) {
    std::vector<int> path;
    for (; index >= 0; index = segments_[index].parent) path.insert(path.begin(), index);
    const auto shared = std::ranges::mismatch(path, path_).in1 - path.begin();
    path_ = std::move(path);
    runs_.resize(shared);
    const int kept = count();
    for (const int each : std::span(path_).subspan(shared))
      runs_.push_back({segments_[each].keys, count(), segments_[each].position});
    return kept;
  }

  int count() const { return runs_.empty() ? 0 : runs_.back().place + runs_.back().rows.count; }
  const ops::Segment& segment() const { return segments_[path_.back()]; }

  // The places that any of the segment's queries `first` to `last` sees.
  Range Visible(int first, int last) const {
    const int oldest = segment().first_query_position() + first - window_ + 1;
    int begin = 0;
    if (window_ > 0) {
      for (const Run& run : runs_) begin += std::clamp(oldest - run.position, 0, run.rows.count);
    }
    const int end = segment().causal ? count() - segment().queries.count + last + 1 : count();
    return {begin, end - begin};
  }

  // Calls visit(rows of k, their first place) for the keys in `places`.
  void ForEachRun(Range places, const auto& visit) const {
    for (const Run& run : runs_) {
      const int begin = std::max(places.begin, run.place);
      const int end = std::min(places.end(), run.place + run.rows.count);
      if (begin < end) visit(Range{run.rows.begin + begin - run.place, end - begin}, begin);
    }
  }

 private:
  struct Run {
    Range rows;
    int place, position;
  };

  std::span<const ops::Segment> segments_;
  int window_;
  std::vector<int> path_;
  std::vector<Run> runs_;
};

}  // namespace graft::cpu
