#pragma once

#include <string>

#include "checkpoints/checkpoint.h"

namespace graft {

// The name is fixed, so that a new result's events replace an old one's.
inline constexpr const char* kEventFile = "events.out.tfevents.0.graft";

// A job's metrics as TensorBoard's event file. Updates have no times of their own, and are spread evenly.
std::string BoardEvents(const Checkpoint& checkpoint);

}  // namespace graft
