#include "engine/tasks/metrics.h"

#include <array>
#include <cmath>

namespace graft {
namespace {

enum ClassSum { kTrue, kPredicted, kBoth };
enum ScoreSum { kCount, kX, kY, kXx, kYy, kXy };

}  // namespace

void Metrics::Add(double truth, double prediction, std::span<double> sums) const {
  if (classes_ == 0) {
    const std::array terms = {
        1.0, truth, prediction, truth * truth, prediction * prediction, truth * prediction};
    std::ranges::transform(terms, sums, sums.begin(), std::plus());
    return;
  }
  const auto of_class = [&](double index) { return sums.subspan(3 * static_cast<size_t>(index)); };
  ++of_class(truth)[kTrue];
  ++of_class(prediction)[kPredicted];
  if (truth == prediction) ++of_class(truth)[kBoth];
}

void Metrics::Measure(std::span<const double> sums, v1::Evaluation& evaluation) const {
  if (classes_ == 0) {
    const auto moment = [&](ScoreSum both, ScoreSum a, ScoreSum b) {
      return sums[both] - sums[a] * sums[b] / sums[kCount];
    };
    const auto varies = [&](ScoreSum both, ScoreSum a) { return moment(both, a, a) > 1e-12 * sums[both]; };
    if (varies(kXx, kX) && varies(kYy, kY))
      evaluation.set_pearson(moment(kXy, kX, kY) / std::sqrt(moment(kXx, kX, kX) * moment(kYy, kY, kY)));
    return;
  }
  double examples = 0;
  double right = 0;
  double f1 = 0;
  int seen = 0;  // As in scikit-learn, a class that is neither true nor predicted does not count.
  for (; !sums.empty(); sums = sums.subspan(3)) {
    if (sums[kTrue] + sums[kPredicted] == 0) continue;
    examples += sums[kTrue];
    right += sums[kBoth];
    f1 += 2 * sums[kBoth] / (sums[kTrue] + sums[kPredicted]);
    ++seen;
  }
  evaluation.set_accuracy(right / examples);
  evaluation.set_f1(f1 / seen);
}

}  // namespace graft
