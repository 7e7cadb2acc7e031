#include "engine/head.h"

#include <algorithm>

#include "engine/teacher.h"

namespace graft {
namespace {

// Targets whose logits are computed together.
struct Slab {
  Range targets;
  std::vector<Range> chunks;                  // From the slab's first row.
  std::vector<const Batch::Member*> members;  // Of each chunk.
};

// Each job's targets are cut by their own count, then packed, so that its neighbours do not move the cuts.
std::vector<Slab> PackSlabs(const Batch& batch, int row_limit) {
  std::vector<Slab> slabs;
  for (const Batch::Member& member : batch.members) {
    for (int first = member.targets.begin; first < member.targets.end(); first += row_limit) {
      const int count = std::min(row_limit, member.targets.end() - first);
      if (slabs.empty() || slabs.back().targets.count + count > row_limit) slabs.push_back({{first, 0}, {}});
      slabs.back().chunks.push_back({slabs.back().targets.count, count});
      slabs.back().members.push_back(&member);
      slabs.back().targets.count += count;
    }
  }
  return slabs;
}

void PredictTargets(const Pass& pass, const FrozenLinear& head, const Var& hidden, const Matrix& losses) {
  if (hidden.gradient) *hidden.gradient = pass.NewLike(hidden.value);
  std::map<const Batch::Member*, LessonInPass> lessons;
  for (const Batch::Member& member : pass.batch.members) {
    if (member.lesson && member.targets.count > 0) lessons.try_emplace(&member, pass, member);
  }
  const int padded = RoundUp(head.weight.rows, pass.device.row_limits().logit_alignment);
  for (const Slab& slab : PackSlabs(pass.batch, pass.device.row_limits().head)) {
    const Range targets = slab.targets;
    const Tensor logit_memory = pass.NewFloats(targets.count, padded);
    const Tensor gradient_memory = hidden.gradient ? pass.New(targets.count, padded) : Tensor();
    const Matrix logits = logit_memory.Columns({0, head.weight.rows});
    const Matrix d_logits = gradient_memory.Columns({0, head.weight.rows});
    pass.device.Run(ops::FrozenProduct{.x = hidden.value.Rows(targets),
                                       .weight = head.weight,
                                       .bias = head.bias,
                                       .chunks = slab.chunks,
                                       .y = logits});
    pass.device.Run(
        ops::CrossEntropy{.logits = logits,
                          .targets = std::span(pass.batch.targets).subspan(targets.begin, targets.count),
                          .losses = losses.Row<float>(targets.begin),
                          .gradient = d_logits});
    if (!d_logits) continue;
    for (size_t i = 0; i < slab.chunks.size(); ++i) {
      const auto lesson = lessons.find(slab.members[i]);
      if (lesson == lessons.end()) continue;
      const Range rows = slab.chunks[i];
      lesson->second.MatchLogits(targets.begin + rows.begin - slab.members[i]->targets.begin,
                                 logits.Rows(rows), losses.Rows(targets).Rows(rows), d_logits.Rows(rows));
    }
    pass.device.Run(ops::FrozenProduct{.x = d_logits,
                                       .weight = head.weight,
                                       .backward = true,
                                       .chunks = slab.chunks,
                                       .y = hidden.gradient->Rows(targets)});
  }
  for (const Batch::Member& member : pass.batch.members) {
    if (!lessons.contains(&member)) continue;
    lessons.at(&member).MatchHiddenStates(hidden.value.Rows(member.targets), losses.Rows(member.targets),
                                          hidden.gradient->Rows(member.targets));
  }
}

void ScorePooled(const Pass& pass, const Batch::Member& member, const Var& pooled, float* to) {
  const TaskHead& head = member.adapter->spec().head;
  const Tensor scores = pass.NewFloats(member.pooled.count, head.weight->rows);
  const ops::Product product{.a = pooled.value.Rows(member.pooled),
                             .b = member.adapter->Rounded(*head.weight).value,
                             .c = scores,
                             .transpose_b = true};
  pass.device.Run(ops::Products{std::span(&product, 1)});
  pass.device.Run(ops::Affine{.x = scores,
                              .addend = member.adapter->Exact(*head.bias).value.Repeated(scores.rows),
                              .y = Matrix::Dense(to, Type::kFloat32, scores.rows, scores.columns)});
}

void ScorePooledBackward(const Pass& pass, const Batch::Member& member, const Var& pooled,
                         std::span<const float> gradient) {
  const TaskHead& head = member.adapter->spec().head;
  const Weight weight = member.adapter->Rounded(*head.weight);
  const Tensor exact = pass.NewFloats(member.pooled.count, head.weight->rows);
  const Tensor d_scores = pass.NewLike(exact);
  pass.device.Upload(gradient.data(), gradient.size_bytes(), exact.data);
  pass.device.Run(
      ops::ColumnSums{.x = exact, .sums = member.adapter->Exact(*head.bias).gradient.Row<float>(0)});
  pass.device.Run(ops::Copy{exact, d_scores});
  const std::array<ops::Product, 2> products = {
      {{.a = d_scores,
        .b = pooled.value.Rows(member.pooled),
        .c = weight.gradient,
        .transpose_a = true,
        .accumulate = true},
       {.a = d_scores, .b = weight.value, .c = pooled.gradient->Rows(member.pooled)}}};
  pass.device.Run(ops::Products{products});
}

}  // namespace

Tensor HeadLogits(const Tape& tape, const FrozenLinear& head, const Hidden& hidden) {
  const Pass& pass = tape.pass();
  Tensor logits = pass.NewFloats(pass.batch.target_count(), head.weight.rows);
  for (const Slab& slab : PackSlabs(pass.batch, pass.device.row_limits().head)) {
    pass.device.Run(ops::FrozenProduct{.x = hidden.targets.value.Rows(slab.targets),
                                       .weight = head.weight,
                                       .bias = head.bias,
                                       .chunks = slab.chunks,
                                       .y = logits.Rows(slab.targets)});
  }
  return logits;
}

Tensor HeadOutputs(const Tape& tape, const FrozenLinear& head, const Hidden& hidden) {
  const Pass& pass = tape.pass();
  const Batch& batch = pass.batch;
  Tensor result = pass.NewFloats(batch.target_count() + batch.members.back().scores.end(), 1);
  PredictTargets(pass, head, hidden.targets, result);
  for (const Batch::Member& member : batch.members) {
    if (member.pooled.count > 0)
      ScorePooled(pass, member, hidden.pooled, result.Row<float>(batch.target_count() + member.scores.begin));
  }
  const auto judged = [](const Batch::Member& member) { return member.judge != nullptr; };
  if (!tape.training() || std::ranges::none_of(batch.members, judged)) return result;

  const std::vector<float> outputs = pass.device.DownloadFloats(result);
  if (hidden.pooled.gradient) *hidden.pooled.gradient = pass.NewLike(hidden.pooled.value);
  for (const Batch::Member& member : batch.members) {
    if (!judged(member)) continue;
    const Feedback feedback = member.judge(batch.OutputsOf(member, outputs));
    if (member.pooled.count > 0) ScorePooledBackward(pass, member, hidden.pooled, feedback.d_scores);
    int first = member.targets.begin;
    for (const auto& [count, factor] : feedback.target_factors) {
      const Matrix rows = hidden.targets.gradient->Rows({std::exchange(first, first + count), count});
      pass.device.Run(ops::Affine{.x = rows, .scale = factor, .y = rows});
    }
  }
  return result;
}

}  // namespace graft
