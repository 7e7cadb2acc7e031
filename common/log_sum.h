#pragma once

#include <algorithm>
#include <cmath>

namespace graft {

// The logarithm of a softmax's denominator.
template <typename Logits>
double LogSumExp(const Logits& logits) {
  const auto largest = std::ranges::max(logits);
  double total = 0;
  for (const auto logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

}  // namespace graft
