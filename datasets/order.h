#pragma once

#include <cstdint>
#include <vector>

namespace graft {

// The order in which a job sees its examples: a pure function of the seed and the position, which is the
// number of examples seen so far.
class DataOrder {
 public:
  DataOrder(int examples, bool shuffle, uint64_t seed)
      : examples_(examples), shuffle_(shuffle), seed_(seed) {}

  // The examples of the update at `position`. A batch never spans two epochs, so an epoch's last may be
  // short.
  std::vector<int> BatchAt(int64_t position, int batch_size);

  // The updates that it takes to get from `position` to the end of epoch number `epochs`.
  static int64_t UpdatesUntil(int epochs, int64_t position, int examples, int batch_size);

  // The position after that many more updates.
  static int64_t PositionAfter(int64_t updates, int64_t position, int examples, int batch_size);

 private:
  int examples_;
  bool shuffle_;
  uint64_t seed_;
  int64_t shuffled_epoch_ = -1;
  std::vector<size_t> shuffled_;
};

}  // namespace graft
