#include "coordinator/core/job_queue.h"

#include <fmt/core.h>

#include <tuple>

#include "coordinator/core/group.h"

namespace graft {
namespace {

// All that decides where a job can be placed.
std::string LineKey(const v1::JobRecord& job) {
  std::string key = fmt::format("{} {} {} {} {}", job.owner(), PriorityOf(job), job.job().spec().ranks(),
                                RunsAlone(job), job.job().base().SerializeAsString());
  key += job.job().teacher().base().SerializeAsString();
  for (const v1::MemoryNeeds& needs : job.needs()) key += needs.SerializeAsString();
  return key;
}

}  // namespace

void JobQueue::Add(v1::JobRecord& job) {
  const auto line = lines_.try_emplace(LineKey(job), Line{job.owner(), PriorityOf(job)}).first;
  line->second.jobs[job.sequence()] = &job;
  line_of_[&job] = line;
  users_.try_emplace(job.owner(), User{.last_turn = turns_});
}

void JobQueue::Remove(const v1::JobRecord& job) {
  const auto entry = line_of_.extract(&job);
  if (!entry) return;
  Line& line = entry.mapped()->second;
  line.jobs.erase(job.sequence());
  if (line.jobs.empty()) lines_.erase(entry.mapped());
}

const Line* JobQueue::LineOf(const v1::JobRecord& job) const {
  const auto found = line_of_.find(&job);
  return found == line_of_.end() ? nullptr : &found->second->second;
}

Line* JobQueue::Next(const std::set<const Line*>& passed) {
  const auto turn = [&](const Line& line) {
    const User& user = users_[line.owner];
    return std::tuple(-int64_t{line.priority}, user.running, user.last_turn, line.first().sequence());
  };
  Line* next = nullptr;
  for (auto& [key, line] : lines_) {
    if (!passed.contains(&line) && (next == nullptr || turn(line) < turn(*next))) next = &line;
  }
  return next;
}

void JobQueue::CountStart(const std::string& owner) {
  ++users_[owner].running;
  users_[owner].last_turn = ++turns_;
}

}  // namespace graft
