#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "graft/v1/cluster.pb.h"

namespace graft {

// One user's queued jobs that ask the same of a worker. If the first cannot be placed, none can, so the
// scheduler's work does not grow with the length of the queue.
struct Line {
  std::string owner;
  int priority = 0;
  std::map<int64_t, v1::JobRecord*> jobs;  // By sequence.
  std::string reserved_group;              // Where the first job is waiting for room.
  std::string reason;                      // Why the line waits.

  v1::JobRecord& first() const { return *jobs.begin()->second; }
};

// The jobs that could run now, and whose turn it is.
class JobQueue {
 public:
  void Add(v1::JobRecord& job);
  // Does nothing if the job is not queued. An empty line goes away.
  void Remove(const v1::JobRecord& job);

  size_t size() const { return line_of_.size(); }
  // Null if the job is not queued.
  const Line* LineOf(const v1::JobRecord& job) const;

  // The line whose turn it is, leaving out `passed`; null if there is none. The highest priority goes first,
  // then the user with the fewest jobs running, then the user who has gone longest without a turn, then the
  // oldest job.
  Line* Next(const std::set<const Line*>& passed);

  void CountStart(const std::string& owner);
  void CountStop(const std::string& owner) { --users_[owner].running; }

 private:
  struct User {
    int running = 0;
    int64_t last_turn = 0;
  };

  std::map<std::string, Line> lines_;
  std::unordered_map<const v1::JobRecord*, std::map<std::string, Line>::iterator> line_of_;
  std::map<std::string, User> users_;
  int64_t turns_ = 0;
};

}  // namespace graft
