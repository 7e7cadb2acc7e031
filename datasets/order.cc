#include "datasets/order.h"

#include "common/random.h"

namespace graft {

std::vector<int> DataOrder::BatchAt(int64_t position, int batch_size) {
  const int64_t epoch = position / examples_;
  if (shuffle_ && epoch != shuffled_epoch_) {
    shuffled_ = Permutation(examples_, Mix(Mix(seed_, "order"), epoch));
    shuffled_epoch_ = epoch;
  }
  std::vector<int> batch;
  for (auto i = static_cast<int>(position % examples_); i < examples_ && std::ssize(batch) < batch_size;
       ++i) {
    batch.push_back(shuffle_ ? static_cast<int>(shuffled_[i]) : i);
  }
  return batch;
}

int64_t DataOrder::UpdatesUntil(int epochs, int64_t position, int examples, int batch_size) {
  const auto updates = [&](int64_t count) { return (count + batch_size - 1) / batch_size; };
  const int64_t epochs_left = epochs - position / examples;
  return epochs_left <= 0 ? 0
                          : updates(examples - position % examples) + (epochs_left - 1) * updates(examples);
}

int64_t DataOrder::PositionAfter(int64_t updates, int64_t position, int examples, int batch_size) {
  const int64_t in_this_epoch = UpdatesUntil(1, position % examples, examples, batch_size);
  if (updates < in_this_epoch) return position + updates * batch_size;
  const int64_t per_epoch = UpdatesUntil(1, 0, examples, batch_size);
  const int64_t rest = updates - in_this_epoch;
  return (position / examples + 1 + rest / per_epoch) * examples + rest % per_epoch * batch_size;
}

}  // namespace graft
