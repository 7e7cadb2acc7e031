#include "kernels/cpu/threads.h"

#include <algorithm>
#include <vector>

namespace graft::cpu {

void ParallelRows(int rows, const std::function<void(int)>& task) {
#pragma omp parallel for schedule(static) if (rows > 1)
  for (int row = 0; row < rows; ++row) task(row);
}

void Split(Range whole, int step, std::vector<Range>& pieces) {
  for (int at = whole.begin; at < whole.end(); at += step)
    pieces.push_back({at, std::min(step, whole.end() - at)});
}

}  // namespace graft::cpu
