#include "engine/inference.h"

#include "datasets/shards.h"

namespace graft {

v1::Evaluation Evaluate(Executor& executor, const v1::Job& job, const Adapter* adapter,
                        const v1::Examples& examples) {
  FrozenModel& model = executor.model();
  const std::unique_ptr<Task> task = MakeTask(job, model.spec());
  std::optional<ReferenceModel> reference;
  if (task->needs_reference()) reference.emplace(executor.device(), model, job, adapter);
  const v1::Shard shard = HeldOutShard(examples);
  Round round(
      {*task, adapter, reference ? &*reference : nullptr, model.spec(), executor.device().row_limits().chunk},
      shard, AllIndices(shard), std::nullopt);
  while (!round.complete()) {
    Batch batch;
    round.AddTo(batch);
    round.Absorb(batch, executor.Evaluate(batch));
  }
  return Measure(*task, round.tally());
}

void ForEachOutput(Executor& executor, const Adapter* adapter, const v1::Examples& examples,
                   const std::function<void(const Example&, const Outputs&)>& visit) {
  std::vector<Example> all(CountOf(examples));
  for (int i = 0; i < CountOf(examples); ++i) all[i] = ExampleAt(examples, i);
  for (std::span<const Example> left = all; !left.empty();) {
    const std::span<const Example> before = left;
    Batch batch;
    batch.Add(adapter, TakeChunk(left, executor.device().row_limits().chunk,
                                 FramingOf(adapter, executor.model().spec())));
    const std::span<const Example> taken = before.first(before.size() - left.size());
    const std::vector<float> result = executor.Evaluate(batch);
    Outputs rest = batch.OutputsOf(batch.members[0], result);
    const size_t scores = rest.scores.size() / taken.size();
    for (const Example& example : taken) visit(example, rest.Take(example.supervised_tokens(), scores));
  }
}

void RequireReadable(const Example& example, int context, const ModelSpec& model) {
  if (example.ids.empty()) throw InputError("the prompt is empty");
  if (example.longest_sequence() > context)
    throw InputError("the prompt has {} tokens, and there is room for {} in the base's context",
                     example.longest_sequence(), context);
  if (std::ranges::max(example.ids) >= model.vocabulary)
    throw InputError("the prompt has a token that the base has no embedding for");
}

}  // namespace graft
