#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/text.h"

namespace graft {

// Collects the messages of independent InputErrors, so that one run reports them all.
class ErrorList {
 public:
  // A repeated message is kept once.
  void Add(const std::string& message) {
    ++added_count_;
    if (!std::ranges::contains(messages_, message)) messages_.push_back(message);
  }

  // Whether the caller is to stop looking for more errors.
  bool IsFull() const { return messages_.size() >= kMessageLimit || added_count_ >= 10 * kMessageLimit; }

  // Throws one InputError, with a line for each message.
  void ThrowIfAny() const {
    if (messages_.empty()) return;
    if (messages_.size() == 1) throw InputError("{}", messages_[0]);
    throw InputError("{}{} errors:\n{}", IsFull() ? "at least " : "", messages_.size(),
                     Join(messages_, "\n"));
  }

 private:
  static constexpr size_t kMessageLimit = 100;

  std::vector<std::string> messages_;
  size_t added_count_ = 0;
};

}  // namespace graft
