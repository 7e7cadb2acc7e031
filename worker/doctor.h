#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "worker/hardware.h"

namespace graft {

using Findings = std::vector<std::pair<std::string, std::string>>;

// Does what a worker does at start-up, on every rank that the launcher started, and times an all-reduce. Rank
// 0 calls `report`. If a check fails, that rank reports what it found so far and throws.
void Examine(const HardwareOptions& options, const std::function<void(const Findings&)>& report);

}  // namespace graft
