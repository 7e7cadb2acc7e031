#include "engine/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/error.h"

namespace graft {

void ResolveTrainSpec(v1::TrainSpec& spec, double default_learning_rate) {
  v1::TrainSpec resolved;
  if (!spec.has_steps()) resolved.set_epochs(3);
  resolved.set_batch_size(8);
  resolved.set_learning_rate(default_learning_rate);
  resolved.set_schedule("linear");
  resolved.set_warmup_steps(0);
  resolved.set_weight_decay(0);
  resolved.set_max_grad_norm(1);
  resolved.set_label_smoothing(0);
  resolved.set_seed(0);
  resolved.set_shuffle(true);
  if (spec.has_patience()) resolved.set_keep_best(true);
  resolved.MergeFrom(spec);
  spec = resolved;

  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw InputError("train.{}", rule);
  };
  require(spec.has_steps() != spec.has_epochs(), "steps and train.epochs are both set. Keep one.");
  require(!spec.has_steps() || spec.steps() > 0, "steps must be at least 1");
  require(!spec.has_epochs() || spec.epochs() > 0, "epochs must be at least 1");
  require(spec.batch_size() > 0, "batch_size must be at least 1");
  require(spec.learning_rate() >= 0, "learning_rate must not be negative");
  require(spec.schedule() == "constant" || spec.schedule() == "linear" || spec.schedule() == "cosine",
          fmt::format("schedule is \"{}\", and must be constant, linear or cosine", spec.schedule()));
  require(spec.warmup_steps() >= 0, "warmup_steps must not be negative");
  require(spec.weight_decay() >= 0, "weight_decay must not be negative");
  require(spec.max_grad_norm() >= 0, "max_grad_norm must not be negative. 0 turns clipping off.");
  require(spec.label_smoothing() >= 0 && spec.label_smoothing() < 1,
          "label_smoothing must be at least 0 and less than 1");
  require(!spec.has_eval_every() || spec.eval_every() > 0, "eval_every must be at least 1");
  require(!spec.has_patience() || spec.patience() > 0, "patience must be at least 1");
  require(!spec.has_checkpoint_every() || spec.checkpoint_every() > 0, "checkpoint_every must be at least 1");
}

double LearningRate(const v1::TrainSpec& spec, int step, int steps) {
  const int warmup = spec.warmup_steps();
  if (step < warmup) return spec.learning_rate() * step / warmup;
  const double done = static_cast<double>(step - warmup) / std::max(1, steps - warmup);
  if (spec.schedule() == "linear") return spec.learning_rate() * (1 - done);
  if (spec.schedule() == "cosine") return spec.learning_rate() * (1 + std::cos(std::numbers::pi * done)) / 2;
  return spec.learning_rate();
}

std::vector<int> RungSteps(const v1::Job& job) {
  const v1::Sweep::Halving& halving = job.spec().sweep().early_stopping();
  std::vector<int> steps;
  for (int rung = halving.rungs(); rung > 0; --rung)
    steps.push_back(static_cast<int>(std::ceil(job.steps() / std::pow(halving.factor(), rung))));
  return steps;
}

}  // namespace graft
