#include "kernels/parallel_tasks.h"

#include <omp.h>

#include <atomic>
#include <exception>
#include <vector>

namespace graft {

void ParallelTasks(int64_t count, const std::function<void(int64_t)>& task) {
  if (count == 0) return;
  struct alignas(64) Run {
    std::atomic<int64_t> taken = 0, from_the_end = 0;
  };
  std::vector<Run> runs(omp_get_max_threads());
  const int64_t threads = std::ssize(runs);
  std::exception_ptr failure;
#pragma omp parallel
  try {
    omp_set_num_threads(1);  // For nested regions, which oneDNN plans its blocking by.
    for (int64_t turn = 0; turn < threads; ++turn) {
      const int64_t run = (omp_get_thread_num() + turn) % threads;
      const int64_t first = count * run / threads;
      const int64_t size = count * (run + 1) / threads - first;
      for (int64_t own = 0; runs[run].taken++ < size; ++own)
        task(first + (turn == 0 ? own : size - 1 - runs[run].from_the_end++));
    }
  } catch (...) {
#pragma omp critical
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace graft
