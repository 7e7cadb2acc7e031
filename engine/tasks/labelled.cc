#include "engine/tasks/labelled.h"

#include <cmath>

#include "common/json.h"
#include "common/log_sum.h"
#include "datasets/data_spec.h"
#include "engine/tasks/metrics.h"
#include "engine/tasks/next_token.h"

namespace graft {
namespace {

class LabelledTask final : public Task {
 public:
  explicit LabelledTask(const v1::JobSpec& spec)
      : answers_(AnswersOf(spec)),
        lm_weight_(spec.task_options().lm_weight()),
        smoothing_(spec.train().label_smoothing()),
        metrics_(answers_) {}

  bool judges() const override { return true; }
  size_t tally_size() const override { return 1 + metrics_.size(); }

  void Add(const Example& example, uint64_t key, const RoundSize& round, Chunk& chunk) const override {
    chunk.AddExample(example, key, static_cast<float>(round.training ? lm_weight_ * round.per_token() : 0),
                     0);
  }

  void Score(const Scored& scored, const RoundSize& round, Tally& tally, Feedback& feedback) const override {
    const double truth = scored.example.label.value_or(0);
    const std::vector<double> predicted = Predict(scored.scores, answers_);
    std::vector<double> gradient = {2 * (predicted[0] - truth)};
    double loss = std::pow(predicted[0] - truth, 2);
    double answer = predicted[0];
    if (answers_ > 0) {
      const double smoothing = round.training ? smoothing_ : 0;
      gradient.clear();
      loss = 0;
      for (int i = 0; i < answers_; ++i) {
        const double wanted = smoothing / answers_ + (i == truth ? 1 - smoothing : 0);
        loss -= wanted * predicted[i];
        gradient.push_back(std::exp(predicted[i]) - wanted);
      }
      answer = static_cast<double>(std::ranges::max_element(predicted) - predicted.begin());
    }
    tally[0] += loss * round.per_example() + lm_weight_ * SumOf(scored.losses) * round.per_token();
    metrics_.Add(truth, answer, std::span(tally).subspan(1));
    for (size_t i = 0; i < scored.scores.size(); ++i)
      feedback.d_scores.push_back(static_cast<float>(gradient[i % gradient.size()] * round.per_example()));
  }

  void Measure(const Tally& tally, v1::Evaluation& evaluation) const override {
    metrics_.Measure(std::span(tally).subspan(1), evaluation);
  }

 private:
  int answers_;
  double lm_weight_, smoothing_;
  Metrics metrics_;
};

}  // namespace

int AnswersOf(const v1::JobSpec& spec) {
  const v1::DataSpec section = SectionsOf(spec.data())[0];
  return std::max(section.labels_size(), section.choices_size());
}

int HeadOutputsOf(const v1::JobSpec& spec) {
  return std::max(1, static_cast<int>(ClassesOf(spec.data()).size()));
}

std::string HeadMeaning(const v1::JobSpec& spec) {
  return HasLabels(spec.task()) ? spec.task() + Dump(ClassesOf(spec.data())) : "";
}

// Each choice has one score, and the two orders of a pair each have one for every answer.
std::vector<double> Predict(std::span<const float> scores, int answers) {
  std::vector<double> sums(std::max(1, answers));
  for (size_t i = 0; i < scores.size(); ++i) sums[i % sums.size()] += scores[i];
  if (answers > 0) LogSoftmax(sums);
  return sums;
}

void LogSoftmax(std::span<double> logits) {
  const double shift = LogSumExp(logits);
  for (double& logit : logits) logit -= shift;
}

std::unique_ptr<Task> MakeLabelledTask(const v1::JobSpec& spec) {
  return std::make_unique<LabelledTask>(spec);
}

}  // namespace graft
