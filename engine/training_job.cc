#include "engine/training_job.h"

#include <cmath>

#include "common/clock.h"
#include "engine/schedule.h"

namespace graft {
namespace {

// The coordinator tokenized for the base that the client described. A wrong description must not reach a
// kernel.
void RequireFit(const v1::Shard& shard, int vocabulary, int context, const TaskHead& head) {
  const v1::Examples& examples = shard.examples();
  bool fits = std::ranges::all_of(examples.ids(), [&](int32_t id) {
    return id < 0 ? head.tokens != nullptr && IsLearned(id) : id < vocabulary;
  });
  for (int i = 0; i < CountOf(examples); ++i) fits &= ExampleAt(examples, i).longest_sequence() <= context;
  if (!fits) throw InputError("the job's examples do not fit the base's vocabulary and context");
}

}  // namespace

TrainingJob::TrainingJob(Device& device, FrozenModel& model, v1::Job job, JobData data,
                         const Checkpoint* start, bool paged)
    : device_(device),
      model_(model.spec()),
      job_(std::move(job)),
      data_(std::move(data)),
      order_(data_.train.lengths_size(), job_.spec().train().shuffle(), job_.spec().train().seed()),
      adapter_(device, AdapterSpec::Of(job_, model_), Adapter::Use::kTraining),
      optimizer_(device, adapter_, paged),
      rung_steps_(RungSteps(job_)),
      task_(MakeTask(job_, model_)) {
  const int context = model_.context - adapter_.spec().framing.virtual_tokens;
  RequireFit(data_.train, model_.vocabulary, context, adapter_.spec().head);
  if (data_.eval) RequireFit(*data_.eval, model_.vocabulary, context, adapter_.spec().head);
  if (start != nullptr && GoesOnFrom(job_, *start)) GoOnFrom(*start);
  adapter_.Load(model, StageOf(job_, progress_), start, std::exchange(data_.references, {}));
  if (task_->needs_reference()) reference_.emplace(device, model, job_, &adapter_);
  if (job_.has_teacher()) {
    teacher_.emplace(device, job_, model, std::exchange(data_.teacher, {}));
    RequireFit(data_.train, teacher_->spec().vocabulary, teacher_->context(), {});
  }
  BeginRound();
}

void TrainingJob::GoOnFrom(const Checkpoint& start) {
  optimizer_.Restore(start);
  metrics_ = start.metrics;
  if (start.job.id() == job_.id()) {
    progress_ = start.progress;
    best_weights_ = start.best_weights;
  }
  progress_.set_step(start.progress.step());
  progress_.set_position(start.progress.position());
}

bool TrainingJob::evaluating() const {
  if (!data_.eval || progress_.tokens() == 0 || !std::isnan(metrics_.back().eval_loss)) return false;
  const int every = job_.spec().train().eval_every();
  return progress_.step() == job_.steps() || progress_.stopped_early() ||
         (every > 0 && progress_.step() % every == 0) || std::ranges::contains(rung_steps_, progress_.step());
}

Range TrainingJob::Phase() const {
  const int restart = adapter_.spec().RestartStep(job_.steps());
  return progress_.step() < restart ? Range{0, restart} : Range{restart, job_.steps() - restart};
}

double TrainingJob::learning_rate() const {
  return LearningRate(job_.spec().train(), progress_.step() - Phase().begin, Phase().count);
}

void TrainingJob::BeginRound() {
  round_started_at_ = UnixSeconds();
  const v1::TrainSpec& train = job_.spec().train();
  const Round::Setting setting{*task_,
                               &adapter_,
                               reference_ ? &*reference_ : nullptr,
                               model_,
                               device_.row_limits().chunk,
                               teacher_ ? &*teacher_ : nullptr};
  if (failure_ || finished()) {
    round_.emplace(setting, data_.train, std::span<const int>(), std::nullopt);
  } else if (evaluating()) {
    round_.emplace(setting, *data_.eval, AllIndices(*data_.eval), std::nullopt);
  } else {
    round_.emplace(setting, data_.train, order_.BatchAt(progress_.position(), train.batch_size()),
                   Mix(Mix(train.seed(), "dropout"), progress_.step()));
  }
}

void TrainingJob::Update(Tally tally) {
  tally_ = std::move(tally);
  if (evaluating()) return;
  adapter_.PullBack(StageOf(job_, progress_));
  optimizer_.Update(job_.spec().train(), progress_.step() - Phase().begin + 1, learning_rate(),
                    Phase().begin > 0);
}

void TrainingJob::Conclude() {
  const bool evaluated = evaluating();
  if (!evaluated) RecordUpdate();
  if (stop_wanted_ && !failure_ && progress_.step() < job_.steps()) progress_.set_stopped_early(true);
  if (evaluated) RecordEvaluation();
  BeginRound();
}

void TrainingJob::RecordEvaluation() {
  if (!std::isfinite(tally_[0])) {
    Fail(fmt::format("diverged at step {}: the held-out loss is not finite. Lower train.learning_rate.",
                     progress_.step()));
    return;
  }
  metrics_.back().eval_loss = tally_[0];
  *progress_.mutable_eval() = Measure(*task_, tally_);
  while (progress_.rung_evals_size() < std::ssize(rung_steps_) &&
         rung_steps_[progress_.rung_evals_size()] <= progress_.step())
    *progress_.add_rung_evals() = progress_.eval();
  const bool keeps_best = job_.spec().train().keep_best();
  if (!progress_.has_best_eval() || tally_[0] < progress_.best_eval().loss()) {
    *progress_.mutable_best_eval() = progress_.eval();
    progress_.set_best_step(progress_.step());
    if (keeps_best)
      best_weights_ = device_.DownloadFloats(adapter_.weights(), adapter_.spec().trained_size());
  }
  if (progress_.step() < job_.steps() && OutOfPatience()) progress_.set_stopped_early(true);
  if (keeps_best && finished()) *progress_.mutable_eval() = progress_.best_eval();
}

bool TrainingJob::OutOfPatience() const {
  const int patience = job_.spec().train().patience();
  const auto evaluated = [](const UpdateMetrics& update) { return !std::isnan(update.eval_loss); };
  return patience > 0 &&
         std::count_if(metrics_.begin() + progress_.best_step(), metrics_.end(), evaluated) >= patience;
}

void TrainingJob::RecordUpdate() {
  const RoundSize& round = round_->size();
  const UpdateMetrics update{tally_[0], learning_rate(), optimizer_.ReadGradientNorm(),
                             static_cast<double>(round.tokens)};
  if (!std::isfinite(update.loss) || !std::isfinite(update.gradient_norm)) {
    Fail(fmt::format("diverged at step {}: the {} is not finite. Lower train.learning_rate.",
                     progress_.step() + 1, std::isfinite(update.loss) ? "gradient" : "loss"));
    return;
  }
  metrics_.push_back(update);
  progress_.set_step(progress_.step() + 1);
  adapter_.AfterUpdate(StageOf(job_, progress_));
  // A scheduled job cannot be trained further, so its result is spared the moments.
  if (progress_.step() == Phase().begin || (progress_.step() == job_.steps() && adapter_.spec().scheduled()))
    optimizer_.Reset();
  progress_.set_position(progress_.position() + round.examples);
  progress_.set_tokens(progress_.tokens() + round.tokens);
  progress_.set_supervised_tokens(progress_.supervised_tokens() + round.supervised_tokens);
  progress_.set_loss(update.loss);
  if (progress_.started_at() == 0) progress_.set_started_at(round_started_at_);
  progress_.set_updated_at(UnixSeconds());

  constexpr size_t kRecentUpdates = 10;
  recent_starts_.push_back(round_started_at_);
  if (recent_starts_.size() > kRecentUpdates) recent_starts_.pop_front();
  const double seconds = std::max(1e-6, progress_.updated_at() - recent_starts_.front());
  double tokens = 0;
  for (const UpdateMetrics& recent : std::span(metrics_).last(recent_starts_.size())) tokens += recent.tokens;
  progress_.set_tokens_per_second(tokens / seconds);
  progress_.set_steps_per_second(static_cast<double>(recent_starts_.size()) / seconds);
}

Checkpoint TrainingJob::Save() const {
  Checkpoint checkpoint{
      .job = job_,
      .progress = progress_,
      .parameters = adapter_.spec().Stored(),
      .weights = device_.DownloadFloats(adapter_.weights(), adapter_.spec().SizeThrough(Role::kFixed)),
      .metrics = metrics_};
  optimizer_.Save(checkpoint);
  if (finished()) {
    std::ranges::copy(best_weights_, checkpoint.weights.begin());
  } else {
    checkpoint.best_weights = best_weights_;
  }
  return checkpoint;
}

}  // namespace graft
