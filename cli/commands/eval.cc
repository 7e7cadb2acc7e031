#include "cli/adapter_file.h"
#include "cli/asker.h"
#include "cli/table.h"
#include "common/text.h"
#include "coordinator/planner.h"
#include "datasets/data_spec.h"
#include "evaluation/prompting.h"

namespace graft {
namespace {

struct EvalArguments : QueryArguments {
  std::string file, base, answer;
  Path adapters;
  bool trained = false;
  std::vector<std::string> jobs, compared, wordings;
  v1::Query::Scoring scoring;
};

bool HoldsOut(const v1::JobSpec& spec) {
  return std::ranges::any_of(SectionsOf(spec.data()), [](const v1::DataSpec& section) {
    return !section.eval().empty() || section.has_eval_fraction();
  });
}

bool IsCalled(const v1::JobSpec& spec, const std::string& name) {
  return spec.name() == name || (spec.has_sweep() && spec.sweep().name() == name);
}

// The lowest and the highest of the task's main metric.
std::string SpreadOf(const Json& metrics, const char* trials) {
  if (!metrics.contains(trials) || metrics[trials].size() < 2) return "";
  std::vector<double> values;
  for (const Json& trial : metrics[trials])
    values.push_back(trial.value("accuracy", trial.value("pearson", trial.value("exact_match", 0.0))));
  return fmt::format("{:.3f} to {:.3f}", std::ranges::min(values), std::ranges::max(values));
}

void PrintScores(const Json& jobs) {
  std::vector<TableRow> rows = {
      {"JOB", "MODEL", "LOSS", "ACCURACY", "F1", "PEARSON", "EXACT MATCH", "OVER ORDERS", "OVER WORDINGS"}};
  for (const Json& job : jobs) {
    const auto add = [&](const std::string& model, const Json& metrics) {
      TableRow& row = rows.emplace_back(TableRow{job["name"], model});
      for (const char* key : {"loss", "accuracy", "f1", "pearson", "exact_match"})
        row.push_back(metrics.contains(key) ? fmt::format("{:.4f}", metrics[key].get<double>()) : "");
      row.insert(row.end(), {SpreadOf(metrics, "orders"), SpreadOf(metrics, "wordings")});
    };
    add(job["id"].is_null() ? "base" : "adapter", job["eval"]);
    for (const auto& [name, metrics] : job["baselines"].items()) add(name, metrics);
  }
  for (auto column = std::ssize(rows[0]) - 1; column >= 0; --column) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const TableRow& row) { return !row[column].empty(); }))
      continue;
    for (TableRow& row : rows) row.erase(row.begin() + column);
  }
  PrintTable(rows);
}

Json ScoreJob(const EvalArguments& arguments, const JobFile& file, const v1::JobSpec& spec,
              const StoredBase& base, Asker& asker) {
  CheckJobName(spec.name());
  v1::Query query;
  v1::Query::Scoring& scoring = *query.mutable_scoring() = arguments.scoring;
  *scoring.mutable_job() = spec;
  *scoring.mutable_job()->mutable_data() = file.WithGlobsExpanded(spec.data());
  scoring.set_answer(DecodeText(arguments.answer, "--answer"));
  for (const std::string& name : arguments.compared) scoring.add_compare(DecodeText(name, "--compare"));
  for (const std::string& wording : arguments.wordings)
    scoring.add_wordings(DecodeText(wording, "--wording"));
  QueryInputs inputs{.base = base, .find = [&](const std::string& name) { return file.Locate(name); }};
  if (arguments.trained) query.add_adapters(spec.name());
  if (!arguments.adapters.empty()) {
    query.add_adapters(arguments.adapters / spec.name());
    inputs.adapters.push_back(ReadAdapterFor(query.adapters(0), base));
  }
  return asker.Ask(query, std::move(inputs), [&](const std::string&) { return arguments.trained; });
}

int EvaluateFile(const EvalArguments& arguments) {
  if (arguments.trained && !arguments.remote()) throw InputError("--trained needs --cluster or --on-cluster");
  const JobFile file(arguments.file, arguments.base);
  for (const std::string& name : arguments.jobs) {
    if (std::ranges::none_of(file.jobs, [&](const JobFile::Job& job) {
          return IsCalled(job.spec, name) && HoldsOut(job.spec);
        }))
      throw InputError("{} has no job \"{}\" with held-out data", arguments.file, name);
  }
  const StoredBase base(file.base, arguments.GetWeightAccess());
  Asker asker(arguments, base, file.quantization);
  Json jobs = Json::array();
  for (const JobFile::Job& job : file.jobs) {
    const auto names_it = [&](const std::string& name) { return IsCalled(job.spec, name); };
    if (!HoldsOut(job.spec) || (!arguments.jobs.empty() && std::ranges::none_of(arguments.jobs, names_it)))
      continue;
    At(PlaceOfJob(job.origin, job.spec),
       [&] { jobs.push_back(ScoreJob(arguments, file, job.spec, base, asker)); });
  }
  if (jobs.empty()) throw InputError("{}: no job has data.eval or data.eval_fraction", arguments.file);
  arguments.json ? fmt::print("{}\n", Dump({{"jobs", jobs}}, 2)) : PrintScores(jobs);
  return 0;
}

}  // namespace

Action DefineEval(CLI::App& command) {
  using Scoring = v1::Query::Scoring;
  const auto arguments = std::make_shared<EvalArguments>();
  Scoring& scoring = arguments->scoring;
  AddJobFileArguments(command, arguments->file, arguments->base);
  auto* adapters = command.add_option("--adapters", arguments->adapters,
                                      "The folder of results. Without it, the base alone is scored");
  command
      .add_flag("--trained", arguments->trained,
                "The adapters are your jobs of the same names on the cluster")
      ->excludes(adapters);
  command.add_option("--job", arguments->jobs, "Only these jobs");
  command.add_flag_callback(
      "--exact-match", [&scoring] { scoring.set_exact_match(true); },
      "Also generate answers, and count those that are right");
  command.add_option("--answer", arguments->answer,
                     "A regular expression, whose last match in an answer is what is compared");
  AddField(command, "--max-new-tokens", scoring, &Scoring::set_max_new_tokens,
           "The most tokens to write for one answer (256)");
  std::vector<std::string> names;
  for (const Baseline& baseline : Baselines()) names.push_back(baseline.name);
  command.add_option("--compare", arguments->compared,
                     "Also prompt the bare base in these ways: all, or " + Join(names));
  AddField(command, "--shots", scoring, &Scoring::set_shots, "Examples in a prompt (4)");
  AddField(command, "--orders", scoring, &Scoring::set_orders, "Orders of those examples to try (3)");
  command.add_option("--wording", arguments->wordings, "Prompts to try, each with {input} in it")
      ->allow_extra_args(false);
  arguments->AddTo(command);
  return [=] { return EvaluateFile(*arguments); };
}

}  // namespace graft
