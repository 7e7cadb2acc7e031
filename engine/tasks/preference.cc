// Direct preference optimization (Rafailov et al., 2023). The loss is -log σ(β·margin), where the margin is
// how much more the adapter has raised the chosen answer's log-probability than the rejected one's.

#include <cmath>

#include "engine/tasks/next_token.h"

namespace graft {
namespace {

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

class PreferenceTask final : public Task {
 public:
  explicit PreferenceTask(const v1::JobSpec& spec)
      : beta_(spec.task_options().beta()), smoothing_(spec.train().label_smoothing()) {}

  bool judges() const override { return true; }
  bool needs_reference() const override { return true; }
  size_t tally_size() const override { return 2; }

  void Add(const Example& example, uint64_t key, const RoundSize&, Chunk& chunk) const override {
    chunk.AddExample(example, key, 1, 0);
  }

  void Score(const Scored& scored, const RoundSize& round, Tally& tally, Feedback& feedback) const override {
    const int chosen = scored.example.Branch(0).supervised_tokens();
    const double margin = (scored.reference_losses[0] - SumOf(scored.losses.first(chosen))) -
                          (scored.reference_losses[1] - SumOf(scored.losses.subspan(chosen)));
    const double logit = beta_ * margin;
    const double flipped = round.training ? smoothing_ : 0;  // The chance that the preference is wrong.
    tally[0] += ((1 - flipped) * Softplus(-logit) + flipped * Softplus(logit)) * round.per_example();
    tally[1] += margin > 0 ? round.per_example() : 0;
    const auto factor =
        static_cast<float>(beta_ * (1 / (1 + std::exp(logit)) - flipped) * round.per_example());
    feedback.target_factors.emplace_back(chosen, factor);
    feedback.target_factors.emplace_back(scored.losses.size() - chosen, -factor);
  }

  void Measure(const Tally& tally, v1::Evaluation& evaluation) const override {
    evaluation.set_accuracy(tally[1]);
  }

 private:
  double beta_, smoothing_;
};

}  // namespace

std::unique_ptr<Task> MakePreferenceTask(const v1::JobSpec& spec) {
  return std::make_unique<PreferenceTask>(spec);
}

}  // namespace graft
