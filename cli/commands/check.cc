#include <map>

#include "cli/adapter_file.h"
#include "cli/bases.h"
#include "cli/command.h"
#include "cli/data_report.h"
#include "cli/table.h"
#include "common/json.h"
#include "common/sha256.h"
#include "common/text.h"
#include "coordinator/job_errors.h"
#include "coordinator/planner.h"
#include "datasets/stored_examples.h"
#include "engine/base_tensors.h"
#include "engine/exchange/export.h"
#include "proto/json.h"

namespace graft {
namespace {

struct CheckArguments {
  std::string file, base;
  bool json = false;
};

std::string HashExamples(const ExampleSequence& examples) {
  Sha256 hash;
  SerializeExamples(examples, [&](std::string_view piece) { hash.Add(piece); });
  return hash.Finish();
}

class Checker {
 public:
  explicit Checker(const JobFile& file)
      : file_(file),
        bases_(file, WeightAccess::kOnlyIfCached),
        stored_(bases_.own()),
        base_(stored_.files().base()),
        tokenizer_(TokenizerOf(stored_)) {
    base_.set_quantization(file.quantization);
  }

  Json Check(v1::JobSpec spec) {
    names_.Add(spec.name());
    bases_.SettleTeacher(spec);
    Json report;
    const auto prepare = [&](const v1::DataSpec& given, int context) {
      const Data& data = Prepare(file_.WithGlobsExpanded(given), context);
      report = data.report;
      return data.summary;
    };
    v1::JobRecord record =
        PlanJob(spec, base_, stored_.spec(),
                {.find_source = [&](const std::string& name) { return FindSource(name, spec); },
                 .prepare_data = prepare,
                 .tokenizer = [&]() -> Tokenizer& { return tokenizer_; },
                 .teacher_on = [&](const std::string& name) { return TeacherOn(name); }});
    record.mutable_job()->set_id(spec.name());
    planned_[spec.name()] = SourceFromJob(record);

    const v1::MemoryNeeds& needs = record.needs(v1::DEVICE_CLASS_CPU_BFLOAT16);
    report.update({{"name", spec.name()},
                   {"steps", record.job().steps()},
                   {"parameters", AdapterSpec::Of(record.job(), stored_.spec()).trained_size()},
                   {"exports", GetExportFormats(record.job())},
                   {"spec", AsJson(record.job().spec())},
                   {"memory",
                    {{"base_bytes", needs.base_bytes()},
                     {"state_bytes", needs.state_bytes()},
                     {"pass_bytes", needs.pass_bytes()}}}});
    return report;
  }

 private:
  struct Data {
    DataSummary summary;
    Json report;
  };

  const Data& Prepare(const v1::DataSpec& spec, int context) {
    const std::string key = std::to_string(context) + " " + spec.SerializeAsString();
    if (prepared_.contains(key)) return prepared_[key];
    const PreparedData data = PrepareData(
        spec, [&](const std::string& name) { return file_.Locate(name); }, tokenizer_, context,
        std::filesystem::temp_directory_path());
    return prepared_[key] = {Summarize(data, stored_.spec(), HashExamples), DataReport(data, tokenizer_)};
  }

  // Cached, since it lays out the adapter's tensors, and a sweep's jobs mostly have the same ones.
  const std::vector<std::string>& GetExportFormats(const v1::Job& job) {
    std::string key = job.spec().task() + " " + job.spec().method().SerializeAsString();
    for (const v1::Reference& reference : job.references()) key += reference.SerializeAsString();
    if (!export_formats_.contains(key))
      export_formats_[key] = ListExportFormats(job, stored_.files().texts().config);
    return export_formats_[key];
  }

  Source FindSource(const std::string& name, const v1::JobSpec& spec) {
    if (file_.IsAdapterFile(name)) {
      const StoredBase& base = bases_.Under(name, spec);
      const std::pair key(name, &base);
      if (!file_sources_.contains(key))
        file_sources_[key] = SourceFromCheckpoint(ReadAdapter(file_.Locate(name), base, file_.quantization));
      return file_sources_[key];
    }
    if (planned_.contains(name)) return planned_.at(name);
    throw InputError(
        "\"{}\" is not a file or another job in this file, and graft check cannot see a cluster's jobs",
        name);
  }

  const v1::Teacher& TeacherOn(const std::string& name) {
    const BaseFiles& files = bases_.teachers().at(name).files();
    if (!teachers_.contains(name))
      teachers_[name] = DescribeTeacher(files.base(), files.texts(), stored_.files().texts().tokenizer);
    return teachers_[name];
  }

  const JobFile& file_;
  Bases bases_;
  const StoredBase& stored_;
  v1::Base base_;
  Tokenizer tokenizer_;
  JobNames names_;
  std::map<std::string, Data> prepared_;
  std::map<std::string, Source> planned_;
  std::map<std::pair<std::string, const StoredBase*>, Source> file_sources_;
  std::map<std::string, std::vector<std::string>> export_formats_;
  std::map<std::string, v1::Teacher> teachers_;
};

void PrintReport(const Json& job) {
  const auto bytes = [&](const char* key) { return ByteSize(job["memory"][key]); };
  std::vector<TableRow> rows = DataRows(job);
  rows.push_back(
      {"  updates", fmt::format("{}, of {} parameters", Dump(job["steps"]), Dump(job["parameters"]))});
  rows.push_back(
      {"  memory",
       fmt::format(
           "{} of its own, and shared with other jobs {} for the base and at least {} for a pass (in bf16)",
           bytes("state_bytes"), bytes("base_bytes"), bytes("pass_bytes"))});
  const std::vector<std::string> formats = job["exports"];
  rows.push_back({"  exports", formats.empty() ? "none: only graft can run it" : Join(formats)});
  for (const auto& [key, value] : job["spec"].items()) {
    if (key != "name")
      rows.push_back({"  " + key, Dump(key == "data" ? RemoveChatTemplateSources(value) : value)});
  }
  std::ranges::copy(PreviewRows(job), std::back_inserter(rows));
  fmt::print("{}\n", job["name"].get<std::string>());
  PrintTable(rows);
  fmt::print("\n");
}

int CheckFile(const CheckArguments& arguments) {
  const JobFile file(arguments.file, arguments.base);
  Checker checker(file);
  std::vector<const v1::JobSpec*> specs(file.jobs.size());
  std::ranges::transform(file.jobs, specs.begin(), [](const JobFile::Job& job) { return &job.spec; });
  const PlanningOrder order(specs);
  Json jobs = Json::array();
  JobErrors errors;
  for (const size_t index : order.indices()) {
    errors.TryPlan(PlaceOfJob(file.jobs[index].origin, *specs[index]), *specs[index], [&] {
      order.RequireNoCycle(index);
      jobs[index] = checker.Check(*specs[index]);
    });
  }
  errors.ThrowIfAny();
  if (arguments.json) {
    fmt::print("{}\n", Dump({{"jobs", jobs}}, 2));
  } else {
    std::ranges::for_each(jobs, PrintReport);
    fmt::print("Ready to train. The model learns the text between « and ».\n");
  }
  return 0;
}

}  // namespace

Action DefineCheck(CLI::App& command) {
  const auto arguments = std::make_shared<CheckArguments>();
  AddJobFileArguments(command, arguments->file, arguments->base);
  AddJsonFlag(command, arguments->json);
  return [=] { return CheckFile(*arguments); };
}

}  // namespace graft
