#include "engine/round.h"

#include <ranges>

#include "datasets/shards.h"
#include "engine/tasks/next_token.h"

namespace graft {

ReferenceModel::ReferenceModel(Device& device, FrozenModel& model, const v1::Job& job,
                               const Adapter* adapter) {
  if (adapter == nullptr || job.spec().on_top_of().empty()) return;
  Checkpoint frozen{
      .parameters = adapter->spec().Stored(),
      .weights = device.DownloadFloats(adapter->weights(), adapter->spec().SizeThrough(Role::kFixed))};
  std::erase_if(frozen.parameters, [](const Parameter& parameter) { return parameter.trained; });
  beneath.emplace(device, AdapterSpec::Beneath(job, model.spec()), Adapter::Use::kInference)
      .Load(model, {}, &frozen);
}

Round::Round(const Setting& setting, const v1::Shard& shard, std::span<const int> batch,
             std::optional<uint64_t> key)
    : setting_(setting), size_{key.has_value(), std::ssize(batch)}, tally_(setting.task.tally_size()) {
  for (const int index : batch) {
    size_.tokens += shard.lengths(index);
    size_.supervised_tokens += setting.task.Predicted(shard.supervised_tokens(index));
  }
  for (const int index : ShareOf(batch, shard)) {
    const Example& example = examples_.emplace_back(ExampleAt(shard, index));
    keys_.push_back(
        Mix(key.value_or(0), index));  // Held-out tokens are masked alike every time, and for every job.
    if (setting.reference != nullptr && !setting.reference->losses.contains(example.ids.data()))
      unreferenced_.push_back(example);
  }
}

const Adapter* Round::adapter() const {
  if (unreferenced_.empty()) return setting_.adapter;
  return setting_.reference->beneath ? &*setting_.reference->beneath : nullptr;
}

void Round::SetRowLimit(int row_limit) {
  if (std::exchange(setting_.row_limit, row_limit) != row_limit) chunks_.clear();
}

std::span<const Chunk> Round::NextChunks() {
  if (chunks_.empty()) unreferenced_.empty() ? PlanOwnChunk() : PlanReferenceChunks();
  return chunks_;
}

// A chunk for each example, so that its losses are the same whichever batch first meets it.
void Round::PlanReferenceChunks() {
  const Framing framing = FramingOf(adapter(), setting_.model);
  int rows = 0;
  for (const Example& example : std::views::reverse(unreferenced_)) {
    rows += RowsOf(example, framing);
    if (rows > setting_.row_limit && !chunks_.empty()) break;
    chunks_.emplace_back(framing).AddExample(example, 0, 1, 0);
  }
}

void Round::PlanOwnChunk() {
  Chunk& chunk = chunks_.emplace_back(FramingOf(adapter(), setting_.model));
  chunk.framing.dropout &= size_.training;
  const ChunkPlan plan = PlanChunk(std::span(examples_).subspan(done_), setting_.row_limit, chunk.framing);
  chunk.Share(examples_[done_], plan.shared_rows);
  target_counts_.clear();
  for (size_t i = done_; i < done_ + plan.examples; ++i) {
    const int before = chunk.target_count();
    setting_.task.Add(examples_[i], keys_[i], size_, chunk);
    target_counts_.push_back(chunk.target_count() - before);
  }
  if (size_.training && setting_.teacher != nullptr)
    chunk.lesson =
        setting_.teacher->Teach(std::span(examples_).subspan(done_, plan.examples), size_.per_token());
  if (!setting_.task.judges()) return;
  chunk.judge = [this](const Outputs& outputs) {
    Tally unused(tally_.size());  // A pass is rehearsed, and may be tried again.
    return Score(outputs, unused);
  };
}

void Round::AddTo(Batch& batch) {
  first_member_ = batch.members.size();
  for (const Chunk& chunk : NextChunks()) batch.Add(adapter(), chunk);
}

Feedback Round::Score(Outputs outputs, Tally& tally) const {
  const size_t scores_each = outputs.scores.size() / target_counts_.size();
  Feedback feedback;
  for (size_t i = 0; i < target_counts_.size(); ++i) {
    Scored scored{outputs.Take(target_counts_[i], scores_each), examples_[done_ + i]};
    if (setting_.reference != nullptr)
      scored.reference_losses = setting_.reference->losses.at(scored.example.ids.data());
    setting_.task.Score(scored, size_, tally, feedback);
  }
  return feedback;
}

void Round::Absorb(const Batch& batch, std::span<const float> result) {
  const auto members = std::span(batch.members).subspan(first_member_, chunks_.size());
  chunks_.clear();
  if (unreferenced_.empty()) {
    Score(batch.OutputsOf(members[0], result), tally_);
    done_ += target_counts_.size();
    return;
  }
  for (const Batch::Member& member : members) {
    const Example& example = unreferenced_.back();
    setting_.reference->losses[example.ids.data()] =
        BranchLosses(example, batch.OutputsOf(member, result).losses);
    unreferenced_.pop_back();
  }
}

std::vector<double> BranchLosses(const Example& example, std::span<const float> losses) {
  Outputs rest{losses};
  std::vector<double> sums(example.sequences());
  for (int index = 0; index < example.sequences(); ++index)
    sums[index] = SumOf(rest.Take(example.Branch(index).supervised_tokens(), 0).losses);
  return sums;
}

v1::Evaluation Measure(const Task& task, const Tally& tally) {
  v1::Evaluation evaluation;
  evaluation.set_loss(tally[0]);
  task.Measure(tally, evaluation);
  return evaluation;
}

}  // namespace graft
