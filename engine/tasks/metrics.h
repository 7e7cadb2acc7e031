#pragma once

#include <span>

#include "graft/v1/job.pb.h"

namespace graft {

// Judges predictions by sums, so that ranks can add theirs up. With classes it gives accuracy and macro F1,
// and with none, Pearson's correlation of scores.
class Metrics {
 public:
  explicit Metrics(int classes) : classes_(classes) {}

  size_t size() const { return classes_ > 0 ? size_t{3} * classes_ : 6; }
  void Add(double truth, double prediction, std::span<double> sums) const;
  void Measure(std::span<const double> sums, v1::Evaluation& evaluation) const;

 private:
  int classes_;
};

}  // namespace graft
