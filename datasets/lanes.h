#pragma once

#include <deque>
#include <functional>
#include <future>
#include <utility>

namespace graft {

// Works on pieces of a stream side by side, and hands over their results in order, on the caller's thread.
template <typename Result>
class Lanes {
 public:
  Lanes(size_t count, std::function<void(const Result&)> take) : count_(count), take_(std::move(take)) {}

  // Runs `feed`, which calls Start, and waits for all the work. Of several faults it throws the stream's
  // first.
  void Run(const std::function<void()>& feed) {
    try {
      feed();
    } catch (...) {
      if (!failed_) Drain();
      throw;
    }
    Drain();
  }

  // `work` is told a lane, below the count, which no other work has while it runs.
  void Start(std::function<Result(size_t lane)> work) {
    if (running_.size() == count_) TakeOldest();
    running_.push_back(std::async(std::launch::async, std::move(work), started_++ % count_));
  }

 private:
  void TakeOldest() {
    failed_ = true;  // Unless the end is reached.
    take_(running_.front().get());
    running_.pop_front();
    failed_ = false;
  }

  void Drain() {
    while (!running_.empty()) TakeOldest();
  }

  size_t count_;
  std::function<void(const Result&)> take_;
  std::deque<std::future<Result>> running_;
  size_t started_ = 0;
  bool failed_ = false;
};

}  // namespace graft
