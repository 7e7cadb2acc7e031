#include "coordinator/planner.h"

#include <algorithm>
#include <limits>

#include "common/json.h"
#include "common/text.h"
#include "datasets/examples.h"
#include "datasets/order.h"
#include "engine/exchange/inference_files.h"
#include "engine/memory_needs.h"
#include "engine/methods/registry.h"
#include "engine/round.h"
#include "engine/schedule.h"
#include "proto/json.h"

namespace graft {
namespace {

void ResolveJobSpec(v1::JobSpec& spec, const ModelSpec& model) {
  ResolveTask(spec, model);
  if (!spec.has_ranks()) spec.set_ranks("auto");
  if (!spec.has_priority()) spec.set_priority(0);
  if (spec.ranks() != "auto" && spec.ranks() != "1" && spec.ranks() != "all") {
    throw InputError("ranks is \"{}\", and must be auto, 1 or all", spec.ranks());
  }
}

void TokenizeStartingTexts(v1::MethodSpec& method, const JobInputs& inputs) {
  for (v1::MethodSpec* part : PartsOf(method)) {
    if (!part->has_init_text()) continue;
    const std::vector<int32_t> ids = inputs.tokenizer().Encode(part->init_text());
    if (ids.size() == inputs.tokenizer().start_tokens().size()) throw InputError("method.init_text is empty");
    part->mutable_init_ids()->Assign(ids.begin(), ids.end());
  }
}

// Virtual tokens take some of the context.
DataSummary AttachData(v1::Job& job, const ModelSpec& model, int virtual_tokens, int teacher_context,
                       const JobInputs& inputs) {
  const auto prepare = [&] {
    return inputs.prepare_data(job.spec().data(), std::min(model.context - virtual_tokens, teacher_context));
  };
  DataSummary data = virtual_tokens == 0
                         ? prepare()
                         : At(fmt::format("with {} virtual tokens in the context", virtual_tokens), prepare);
  *job.mutable_spec()->mutable_data() = data.spec;
  job.set_examples_hash(data.train_hash);
  job.set_eval_examples_hash(data.eval_hash);
  if (job.spec().task() != "mlm") return data;
  if (!data.mask_token || *data.mask_token >= model.vocabulary)
    throw InputError("the base has no mask token. Set mask_token in its tokenizer_config.json.");
  job.set_mask_token(*data.mask_token);
  return data;
}

// To choose among its weights, a job is evaluated after every epoch unless it says otherwise.
void PlanEvaluations(v1::TrainSpec& train, const AdapterSpec& adapter, const DataSummary& data) {
  if (!WatchesHeldOutLoss(train)) return;
  if (data.eval_hash.empty())
    throw InputError("train.patience and train.keep_best need data.eval or data.eval_fraction");
  if (adapter.scheduled())
    throw InputError(
        "its method reaches its sparsity only at the end, so it cannot have train.patience or "
        "train.keep_best");
  if (!train.has_eval_every())
    train.set_eval_every(DivideUp(data.examples, std::min(data.examples, train.batch_size())));
}

void PlanSweep(v1::Job& job, const ModelSpec& model, const AdapterSpec& adapter) {
  v1::Sweep& sweep = *job.mutable_spec()->mutable_sweep();
  At("sweep", [&] { CheckJobName(sweep.name()); });
  if ((sweep.has_metric() || sweep.has_early_stopping()) && job.eval_examples_hash().empty())
    throw InputError("sweep.metric and sweep.early_stopping need data.eval or data.eval_fraction");
  sweep.set_metric(sweep.has_metric() ? Lower(sweep.metric()) : "loss");
  const std::unique_ptr<Task> task = MakeTask(job, model);
  const Json measured = AsJson(Measure(*task, Tally(task->tally_size())));
  if (!measured.contains(sweep.metric())) {
    std::vector<std::string> names;
    for (const auto& metric : measured.items()) names.push_back(metric.key());
    throw InputError("sweep.metric is \"{}\", and this task has: {}", sweep.metric(), Join(names));
  }
  if (!sweep.has_early_stopping()) return;
  if (adapter.scheduled())
    throw InputError(
        "its method reaches its sparsity only at the end, so it cannot have sweep.early_stopping");
  v1::Sweep::Halving& halving = *sweep.mutable_early_stopping();
  if (!halving.has_factor()) halving.set_factor(2);
  if (!halving.has_rungs()) halving.set_rungs(3);
  if (halving.factor() < 2 || halving.factor() > 10 || halving.rungs() < 1 || halving.rungs() > 10)
    throw InputError("sweep.early_stopping takes a factor from 2 to 10, and 1 to 10 rungs");
}

void CountNeeds(v1::JobRecord& record, const ModelSpec& model, int longest_example, int64_t batch_rows) {
  for (int device_class = 0; device_class < v1::DeviceClass_ARRAYSIZE; ++device_class) {
    *record.add_needs() = CountMemoryNeeds(record.job(), model, static_cast<v1::DeviceClass>(device_class),
                                           longest_example, batch_rows);
  }
}

int64_t CountSteps(const v1::TrainSpec& train, int examples, const v1::Progress& start) {
  if (train.has_steps()) return train.steps();
  return start.step() +
         DataOrder::UpdatesUntil(train.epochs(), start.position(), examples, train.batch_size());
}

}  // namespace

DataSummary Summarize(const PreparedData& data, const ModelSpec& model,
                      const std::function<std::string(const ExampleSequence&)>& store) {
  const Totals train = TotalsOf(EpochOf(data.sections));
  const Totals eval = TotalsOf(HeldOutOf(data.sections));
  for (const Totals& totals : {train, eval}) totals.RequireWithin(model.vocabulary);
  return {.spec = data.spec,
          .train_hash = store(EpochOf(data.sections)),
          .eval_hash = eval.examples > 0 ? store(HeldOutOf(data.sections)) : "",
          .examples = train.examples,
          .tokens = train.tokens,
          .longest = std::max(train.longest, eval.longest),
          .mask_token = data.mask_token,
          .warnings = data.warnings};
}

void CheckJobName(const std::string& name) {
  constexpr size_t kNameLimit = 100;
  const auto unsafe = [](unsigned char letter) {
    return letter < ' ' || letter == 0x7f ||
           std::string_view(R"(/\:*?"<>|)").contains(static_cast<char>(letter));
  };
  if (name.empty()) throw InputError("a job needs a name");
  if (name.size() > kNameLimit || std::ranges::any_of(name, unsafe) || name.find_first_of(".- ") == 0 ||
      name.ends_with('.') || name.ends_with(' ') || Lower(name) == "summary.json") {
    throw InputError(
        "this name is not safe as a folder's name. Use at most {} letters, digits, '-', '_' and '.', and "
        "start "
        "with a letter or a digit.",
        kNameLimit);
  }
}

void JobNames::Add(const std::string& name) {
  CheckJobName(name);
  if (!taken_.insert(Lower(name)).second) throw InputError("an earlier job has the same name");
}

void PlanResources(v1::JobRecord& record, const ModelSpec& model, const DataSummary& data) {
  const v1::Progress& start = record.saved();
  const int steps = record.job().steps();
  const int batch_size = record.job().spec().train().batch_size();
  record.set_final_position(
      DataOrder::PositionAfter(steps - start.step(), start.position(), data.examples, batch_size));
  record.set_tokens_per_step(static_cast<double>(data.tokens) / data.examples *
                             std::min(batch_size, data.examples));
  const int64_t batch_rows =
      data.eval_hash.empty() ? int64_t{data.longest} * batch_size : std::numeric_limits<int>::max();
  CountNeeds(record, model, data.longest, batch_rows);
}

v1::JobRecord PlanJob(const v1::JobSpec& spec, const v1::Base& base, const ModelSpec& model,
                      const JobInputs& inputs) {
  v1::JobRecord record;
  v1::Job& job = *record.mutable_job();
  v1::JobSpec& resolved = *job.mutable_spec() = spec;
  *job.mutable_base() = base;
  ResolveJobSpec(resolved, model);
  const std::optional<Source> source = AttachSources(job, inputs.find_source);
  TokenizeStartingTexts(*resolved.mutable_method(), inputs);
  const int teacher_context = AttachTeacher(job, model, inputs.teacher_on, inputs.find_source);
  const AdapterSpec adapter(job, model);
  ResolveTrainSpec(*resolved.mutable_train(), adapter.default_learning_rate);
  const DataSummary data = AttachData(job, model, adapter.framing.virtual_tokens, teacher_context, inputs);
  AddInferenceSettings(job, model, inputs.tokenizer());
  PlanEvaluations(*resolved.mutable_train(), adapter, data);
  if (resolved.has_sweep()) PlanSweep(job, model, adapter);
  CheckSources(job, adapter, source, model);

  v1::Progress& start = *record.mutable_saved();
  if (source) {
    job.set_source_hash(source->blob);
    if (source->blob.empty()) record.set_source_job(source->job.id());
    start.set_step(spec.has_continue_from() ? source->step : 0);
    start.set_position(spec.has_continue_from() ? source->position : 0);
  }
  *record.mutable_progress() = start;

  const int64_t steps = CountSteps(resolved.train(), data.examples, start);
  if (steps > std::numeric_limits<int32_t>::max())
    throw InputError("train.epochs makes {} updates, which is too many", steps);
  if (steps <= start.step()) {
    throw InputError(
        "{} has already made {} updates. train.steps and train.epochs count from the very start: ask for "
        "more.",
        StartName(spec), start.step());
  }
  job.set_steps(static_cast<int32_t>(steps));
  if (adapter.RestartStep(job.steps()) >= job.steps())
    throw InputError("its method trains in two phases, and needs at least 2 updates");
  PlanResources(record, model, data);
  return record;
}

v1::JobRecord PlanQuery(const v1::Query& query, int priority, const v1::Base& base, const ModelSpec& model,
                        const SourceFinder& find) {
  constexpr int kAdapterLimit = 256;
  if (query.adapters_size() > (query.has_scoring() ? 1 : kAdapterLimit))
    throw InputError("it names too many adapters");
  v1::JobRecord record;
  v1::Job& job = *record.mutable_job();
  *job.mutable_query() = query;
  *job.mutable_base() = base;
  job.set_steps(1);
  job.mutable_spec()->set_name(query.has_scoring() ? "query:eval"
                                                   : "query:generate");  // No job has such a name.
  job.mutable_spec()->set_ranks("1");
  job.mutable_spec()->set_priority(priority);
  for (const std::string& name : query.adapters()) *job.add_references() = ReferenceOnBase(name, base, find);
  CountNeeds(record, model, 0, 0);
  return record;
}

std::string DescribeChanges(const v1::JobRecord& before, const v1::JobRecord& after) {
  std::vector<std::string> changes;
  const auto flat = [](const v1::JobRecord& record) {
    Json spec = AsJson(record.job().spec());
    spec["quantization"] = record.job().base().quantization();
    return spec.flatten();
  };
  const Json old_spec = flat(before);
  const Json new_spec = flat(after);
  Json keys = old_spec;
  keys.update(new_spec);
  for (const auto& item : keys.items()) {
    const Json was = old_spec.value(item.key(), Json());
    const Json is = new_spec.value(item.key(), Json());
    std::string key = item.key().substr(1);
    std::ranges::replace(key, '/', '.');
    if (was != is && !key.ends_with("retrieve.location"))
      changes.push_back(fmt::format("{} (was {}, is {})", key, Dump(was), Dump(is)));
  }
  const v1::Job& old_job = before.job();
  const v1::Job& new_job = after.job();
  if (old_job.base().fingerprint() != new_job.base().fingerprint())
    changes.emplace_back("the base's fingerprint");
  if (old_job.examples_hash() != new_job.examples_hash()) changes.emplace_back("the training data");
  if (old_job.eval_examples_hash() != new_job.eval_examples_hash()) changes.emplace_back("the held-out data");
  if (old_job.source_hash() != new_job.source_hash() || before.source_job() != after.source_job()) {
    changes.emplace_back("the adapter that it starts from");
  }
  const auto same_adapter = [](const v1::Reference& a, const v1::Reference& b) {
    return a.job().id() == b.job().id() && a.hash() == b.hash();
  };
  if (!std::ranges::equal(old_job.references(), new_job.references(), same_adapter))
    changes.emplace_back("an adapter that it names");
  if (old_job.teacher().base().fingerprint() != new_job.teacher().base().fingerprint() ||
      !same_adapter(old_job.teacher().adapter(), new_job.teacher().adapter()))
    changes.emplace_back("its teacher");
  return Join(changes);
}

std::string PlaceOfJob(const std::string& origin, const v1::JobSpec& spec) {
  return fmt::format("{}{}job {:.120}", origin, origin.empty() ? "" : ": ", Dump(spec.name()));
}

}  // namespace graft
