#include "worker/background.h"

#include <algorithm>

namespace graft {

void Background::Post(Task task, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto older =
      std::ranges::find_if(waiting_, [&](const auto& entry) { return !key.empty() && entry.first == key; });
  if (older == waiting_.end()) {
    waiting_.emplace_back(key, std::move(task));
  } else {
    older->second = std::move(task);
  }
  posted_.notify_one();
}

bool Background::idle() const {
  const std::scoped_lock lock(mutex_);
  return !running_ && waiting_.empty();
}

void Background::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    Task task = std::move(waiting_.front().second);
    waiting_.pop_front();
    running_ = true;
    lock.unlock();
    std::exchange(task, nullptr)(stop);
    lock.lock();
    running_ = false;
  }
}

}  // namespace graft
