#include "engine/tasks/task.h"

#include "common/text.h"
#include "datasets/data_spec.h"
#include "datasets/labels.h"
#include "engine/tasks/next_token.h"

namespace graft {
namespace {

void ResolveTeaching(v1::JobSpec& spec) {
  const v1::TaskOptions given = spec.task_options();
  const bool has_teacher = given.has_teacher() || given.has_teacher_base();
  if (spec.task() != "distill") {
    if (has_teacher || given.has_temperature() || given.has_hidden_weight())
      throw InputError("task.teacher, teacher_base, temperature and hidden_weight are for the task distill");
    return;
  }
  if (!has_teacher) throw InputError("task.teacher is missing: name a base or an adapter to learn from");
  v1::TaskOptions& options = *spec.mutable_task_options();
  options.set_temperature(given.has_temperature() ? given.temperature() : 2);
  options.set_hidden_weight(given.hidden_weight());
  options.set_lm_weight(given.lm_weight());
  if (!(options.temperature() >= 0.01) || options.temperature() > 100)
    throw InputError("task.temperature must be between 0.01 and 100");
  if (!(options.hidden_weight() >= 0)) throw InputError("task.hidden_weight must not be negative");
}

void ResolveTaskOptions(v1::JobSpec& spec, const ModelSpec& model) {
  const v1::TaskOptions given = spec.task_options();
  if (given.has_beta() && spec.task() != "dpo") throw InputError("task.beta is for the task dpo");
  if (given.has_beta() && !(given.beta() > 0)) throw InputError("task.beta must be above 0");
  if (given.has_lm_weight() && !HasLabels(spec.task()) && spec.task() != "distill")
    throw InputError("task.lm_weight is for the tasks classify, similarity, multiple_choice and distill");
  if (!(given.lm_weight() >= 0)) throw InputError("task.lm_weight must not be negative");
  if (given.lm_weight() > 0 && !model.causal)
    throw InputError("task.lm_weight needs a decoder: an encoder can see the token that it would predict");
  if (spec.task() == "dpo" && !given.has_beta()) spec.mutable_task_options()->set_beta(0.1);
  if (HasLabels(spec.task())) spec.mutable_task_options()->set_lm_weight(given.lm_weight());
}

}  // namespace

void ResolveTask(v1::JobSpec& spec, const ModelSpec& model) {
  std::vector<std::string> tasks = {model.causal ? "sft" : "mlm", "classify", "similarity",
                                    "multiple_choice"};
  if (model.causal) tasks.insert(tasks.end(), {"dpo", "distill"});
  if (!spec.has_task()) spec.set_task(tasks[0]);
  if (!std::ranges::contains(tasks, spec.task())) {
    throw InputError("task is \"{}\", and on {} it must be one of: {}.{}", spec.task(),
                     model.causal ? "a decoder" : "an encoder", Join(tasks), Suggestion(spec.task(), tasks));
  }
  ResolveTaskOptions(spec, model);
  ResolveTeaching(spec);
  ForEachSection(*spec.mutable_data(), [&](v1::DataSpec& section) {
    spec.task() == tasks[0] || spec.task() == "distill" ? section.clear_task()
                                                        : section.set_task(spec.task());
    HasLabels(spec.task()) && spec.task_options().lm_weight() > 0 ? section.set_supervise_text(true)
                                                                  : section.clear_supervise_text();
  });
}

std::unique_ptr<Task> MakeTask(const v1::Job& job, const ModelSpec& model) {
  if (HasLabels(job.spec().task())) return MakeLabelledTask(job.spec());
  if (job.spec().task() == "dpo") return MakePreferenceTask(job.spec());
  if (job.spec().task() == "distill") return MakeDistillationTask(job.spec());
  if (model.causal) return std::make_unique<NextTokenTask>(job.spec());
  return MakeMaskedTokenTask(job, model.vocabulary);
}

}  // namespace graft
