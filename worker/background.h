#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace graft {

// One thread that runs tasks in order, away from the training thread. Tasks that are left at the end are
// dropped.
class Background {
 public:
  // A task must not throw, and must return soon after the token asks it to.
  using Task = std::move_only_function<void(const std::stop_token&)>;

  Background() : thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  // Takes the place of a waiting task with the same `key`, unless that is empty.
  void Post(Task task, const std::string& key = "");
  bool idle() const;

 private:
  void Run(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::pair<std::string, Task>> waiting_;
  bool running_ = false;
  std::jthread thread_;
};

}  // namespace graft
