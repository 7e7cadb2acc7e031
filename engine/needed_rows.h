#pragma once

#include "engine/batch.h"

namespace graft {

// What is left of a batch after the last attention, when rows no longer affect one another: those that reach
// a head, and those that an adapter has marked. It has no segments, and each member keeps at least one row.
struct NeededRows : Batch {
  explicit NeededRows(const Batch& whole);

  std::vector<int32_t> origins;  // Of each row, in the whole batch.
};

}  // namespace graft
