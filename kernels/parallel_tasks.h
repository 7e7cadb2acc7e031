#pragma once

#include <cstdint>
#include <functional>

namespace graft {

// Calls task(i) for every i below `count`. Each thread works through one run of tasks in order, then helps
// with the others from their ends. oneDNN runs on one thread inside. If tasks throw, one of their exceptions
// is thrown here.
void ParallelTasks(int64_t count, const std::function<void(int64_t)>& task);

}  // namespace graft
