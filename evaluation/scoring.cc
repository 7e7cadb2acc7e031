#include "common/log.h"
#include "common/text.h"
#include "datasets/data_spec.h"
#include "engine/inference.h"
#include "engine/tasks/labelled.h"
#include "evaluation/prompting.h"
#include "evaluation/query.h"
#include "proto/json.h"

namespace graft {
namespace {

// A job, with its data read. Under an adapter, the classes are the adapter's.
struct Candidate {
  Candidate(v1::JobSpec spec, const Checkpoint* checkpoint, const QueryInputs& inputs,
            const Tokenizer& tokenizer) {
    const ModelSpec& model = inputs.base.spec();
    ResolveTask(spec, model);
    if (checkpoint != nullptr) {
      const v1::JobSpec& trained = checkpoint->job.spec();
      if (trained.task() != spec.task() && (HasLabels(trained.task()) || HasLabels(spec.task())))
        throw InputError("its task is {}, and its adapter was trained for {}", spec.task(), trained.task());
      const std::vector<std::string> classes = ClassesOf(trained.data());
      ForEachSection(*spec.mutable_data(), [&](v1::DataSpec& section) {
        section.mutable_labels()->Assign(classes.begin(), classes.end());
      });
      job = checkpoint->job;
    }
    data = PrepareData(spec.data(), inputs.find, tokenizer, ContextOf(checkpoint, model),
                       std::filesystem::temp_directory_path());
    for (const ExampleSequence& examples : {EpochOf(data.sections), HeldOutOf(data.sections)})
      TotalsOf(examples).RequireWithin(model.vocabulary);
    v1::JobSpec& scored = *job.mutable_spec();
    scored.set_name(spec.name());
    scored.set_task(spec.task());
    *scored.mutable_task_options() = spec.task_options();
    *scored.mutable_data() = data.spec;
    if (checkpoint != nullptr && HeadMeaning(scored) != HeadMeaning(checkpoint->job.spec()))
      throw InputError("its labels are classes, and its adapter gives scores");
    job.set_mask_token(data.mask_token.value_or(-1));
  }

  v1::Job job;
  PreparedData data;
};

Json TrialsAsJson(const Trials& trials) {
  Json result = AsJson(trials.wordings[0]);
  for (const v1::Evaluation& trial : trials.wordings) result["wordings"].push_back(AsJson(trial));
  for (const v1::Evaluation& trial : trials.orders) result["orders"].push_back(AsJson(trial));
  return result;
}

PromptingOptions PromptingOf(const v1::Query::Scoring& scoring) {
  PromptingOptions options{.shots = scoring.shots(),
                           .orders = scoring.orders(),
                           .wordings = {std::from_range, scoring.wordings()},
                           .max_new_tokens = scoring.max_new_tokens()};
  if (!scoring.answer().empty())
    At("--answer", [&] { options.answer.emplace(scoring.answer(), Pattern::Matches::kAreTheOnlyPieces); });
  return options;
}

}  // namespace

Json AnswerScoring(const v1::Query::Scoring& scoring, const QueryInputs& inputs) {
  const PromptingOptions prompting = PromptingOf(scoring);
  const Checkpoint* checkpoint = inputs.adapters.empty() ? nullptr : &inputs.adapters.front();
  Tokenizer tokenizer = TokenizerOf(inputs.base);
  const Candidate candidate(scoring.job(), checkpoint, inputs, tokenizer);
  Executor& executor = inputs.load();
  const std::string& name = candidate.job.spec().name();
  std::optional<Adapter> loaded;
  if (checkpoint != nullptr) loaded.emplace(executor.device(), executor.model(), *checkpoint);
  const Adapter* adapter = loaded ? &*loaded : nullptr;
  v1::Examples held_out;
  HeldOutOf(candidate.data.sections)([&](const Example& example) { Append(example, held_out); });
  if (CountOf(held_out) == 0) throw InputError("it has no data.eval or data.eval_fraction");
  LogInfo("{}: scoring {} examples", name, CountOf(held_out));
  const bool labelled = HasLabels(candidate.job.spec().task());
  const bool has_no_head = labelled && adapter == nullptr;
  v1::Evaluation own = has_no_head ? v1::Evaluation() : Evaluate(executor, candidate.job, adapter, held_out);

  Json baselines = Json::object();
  const bool matches = !labelled && (scoring.exact_match() || prompting.answer || !scoring.compare().empty());
  if (has_no_head || matches || !scoring.compare().empty()) {
    if (!inputs.base.spec().causal)
      throw InputError("an encoder cannot be prompted. Give --adapters, and nothing to --compare with.");
    const Questions questions(candidate.data, tokenizer);
    Prompter prompter(executor, tokenizer, questions, prompting);
    if (matches) own.set_exact_match(prompter.ExactMatch(adapter));
    if (has_no_head) own = prompter.Try(Baselines()[0]).wordings[0];
    for (const Baseline& baseline : Baselines()) {
      const bool named = std::ranges::contains(scoring.compare(), baseline.name);
      if (named && !prompter.Suits(baseline))
        throw InputError("{} needs written answers, and --answer to find the result in them", baseline.name);
      if (!named && (!std::ranges::contains(scoring.compare(), "all") || !prompter.Suits(baseline))) continue;
      LogInfo("{}: trying {}", name, baseline.name);
      baselines[baseline.name] = TrialsAsJson(prompter.Try(baseline));
    }
  }
  return {{"name", name},
          {"id", adapter == nullptr ? Json() : Json(candidate.job.id())},
          {"examples", CountOf(held_out)},
          {"eval", AsJson(own)},
          {"baselines", baselines}};
}

}  // namespace graft
