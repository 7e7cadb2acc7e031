#include "reports/curve.h"

#include <algorithm>
#include <utility>

namespace graft {
namespace {

// `mean` is of the `count` updates before this one.
void AddToMean(const v1::Update& update, int count, v1::Update& mean) {
  const auto with = [&](double before, double value) { return std::lerp(before, value, 1.0 / (count + 1)); };
  mean.set_step(update.step());
  mean.set_loss(with(mean.loss(), update.loss()));
  mean.set_learning_rate(with(mean.learning_rate(), update.learning_rate()));
  mean.set_grad_norm(with(mean.grad_norm(), update.grad_norm()));
  mean.set_tokens(with(mean.tokens(), update.tokens()));
  if (update.has_eval_loss()) mean.set_eval_loss(update.eval_loss());
}

}  // namespace

v1::Curve CurveOf(std::span<const UpdateMetrics> saved, const std::deque<v1::Update>& recent,
                  const v1::CurveRequest& request) {
  const int made = recent.empty() ? static_cast<int>(saved.size()) : recent.back().step();
  const int first = std::max(1, request.first_step());
  const int last = request.last_step() > 0 ? std::min(request.last_step(), made) : made;
  const int64_t span = std::max(1, last - first + 1);
  const int64_t points = request.points() > 0 ? std::min<int64_t>(request.points(), span) : span;
  v1::Curve curve;
  int64_t current = -1;
  int count = 0;
  const auto add = [&](const v1::Update& update) {
    if (update.step() < first || update.step() > last) return;
    const int64_t point = (update.step() - first) * points / span;
    if (std::exchange(current, point) != point) {
      curve.add_updates();
      count = 0;
    }
    AddToMean(update, count++, *curve.mutable_updates()->rbegin());
  };
  for (int step = 1; step <= std::ssize(saved) && (recent.empty() || step < recent.front().step()); ++step)
    add(saved[step - 1].AtStep(step));
  std::ranges::for_each(recent, add);
  return curve;
}

}  // namespace graft
