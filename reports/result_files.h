#pragma once

#include "checkpoints/checkpoint.h"

namespace graft {

// Writes all that a result folder has besides adapter.h5: the metrics, and an export if a library can load
// it.
void WriteResultFiles(const Checkpoint& checkpoint, const Path& folder);

}  // namespace graft
