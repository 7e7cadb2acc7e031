#include "engine/teacher.h"

#include <limits>

#include "engine/models/transformer.h"

namespace graft {

ModelSpec TeacherSpec(const v1::Job& job, const ModelSpec& student) {
  return job.teacher().has_base() ? ParseModelSpec(job.teacher().config()) : student;
}

Teacher::Teacher(Device& device, const v1::Job& job, FrozenModel& student, TeacherParts parts)
    : options_(job.spec().task_options()),
      own_model_(std::move(parts.model)),
      model_(own_model_ ? *own_model_ : student) {
  if (parts.adapter) {
    adapter_.emplace(device, model_, *parts.adapter);
  } else if (job.teacher().has_adapter()) {
    adapter_.emplace(device, AdapterSpec::Of(job.teacher().adapter().job(), spec()),
                     Adapter::Use::kInference);
  }
}

std::shared_ptr<const Lesson> Teacher::Teach(std::span<const Example> examples, double weight) const {
  Batch batch;
  batch.Add(adapter(),
            TakeChunk(examples, std::numeric_limits<int>::max() / 2, FramingOf(adapter(), spec())));
  return std::make_shared<Lesson>(Lesson{model_, std::move(batch), options_, static_cast<float>(weight)});
}

LessonInPass::LessonInPass(const Pass& pass, const Batch::Member& member)
    : pass_(pass), student_(*member.adapter), lesson_(*member.lesson) {
  Tape tape({pass.device, pass.arena, lesson_.batch}, Tape::Mode::kInference);
  hidden_ = RunTransformer(tape, lesson_.model).targets.value;
}

// Models with one vocabulary may pad it differently.
void LessonInPass::MatchLogits(int first, const Matrix& logits, const Matrix& losses,
                               const Matrix& gradient) const {
  const FrozenLinear& head = lesson_.model.head();
  const Range rows{0, logits.rows};
  const Range common{0, std::min(logits.columns, head.weight.rows)};
  const Tensor taught =
      pass_.NewFloats(rows.count, RoundUp(common.count, pass_.device.row_limits().logit_alignment));
  pass_.device.Run(ops::FrozenProduct{.x = hidden_.Rows({first, rows.count}),
                                      .weight = head.weight.Rows(common),
                                      .bias = head.bias,
                                      .chunks = std::span(&rows, 1),
                                      .y = taught.Columns(common)});
  pass_.device.Run(
      ops::Affine{.x = losses, .scale = static_cast<float>(lesson_.options.lm_weight()), .y = losses});
  pass_.device.Run(ops::Divergence{.logits = logits.Columns(common),
                                   .teacher = taught.Columns(common),
                                   .temperature = static_cast<float>(lesson_.options.temperature()),
                                   .weight = lesson_.weight,
                                   .losses = losses.Row<float>(0),
                                   .gradient = gradient.Columns(common)});
}

void LessonInPass::MatchHiddenStates(const Matrix& hidden, const Matrix& losses,
                                     const Matrix& gradient) const {
  if (lesson_.options.hidden_weight() == 0) return;
  Device& device = pass_.device;
  const auto multiply = [&](const ops::Product& product) {
    device.Run(ops::Products{std::span(&product, 1)});
  };
  const Slot* projects = student_.spec().head.projection;
  const Weight projection = projects == nullptr ? Weight() : student_.Rounded(*projects);
  const Tensor error = pass_.NewLike(hidden_);
  if (projects != nullptr) multiply({.a = hidden, .b = projection.value, .c = error, .transpose_b = true});
  device.Run(
      ops::Affine{.x = hidden_, .addend = projects == nullptr ? hidden : error, .scale = -1, .y = error});

  const auto share = static_cast<float>(lesson_.options.hidden_weight() / error.columns);
  const Tensor squares = pass_.NewLike(error);
  const Tensor exact_ones = pass_.NewFloats(1, error.columns);
  const Tensor ones = pass_.NewLike(exact_ones);
  device.Upload(std::vector<float>(error.columns, 1).data(), error.columns * sizeof(float), exact_ones.data);
  device.Run(ops::Copy{exact_ones, ones});
  device.Run(ops::Affine{.x = error, .factor = error, .scale = share, .y = squares});
  multiply({.a = squares, .b = ones, .c = losses, .transpose_b = true, .accumulate = true});

  device.Run(ops::Affine{.x = error, .scale = 2 * share * lesson_.weight, .y = error});
  if (projects == nullptr) {
    device.Run(ops::Add{gradient, error, gradient});
    return;
  }
  multiply({.a = error, .b = hidden, .c = projection.gradient, .transpose_a = true, .accumulate = true});
  multiply({.a = error, .b = projection.value, .c = gradient, .accumulate = true});
}

}  // namespace graft
