#include <sys/resource.h>

#include "cli/command.h"
#include "cli/table.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/synthetic.h"
#include "engine/trainer.h"
#include "kernels/profiling_device.h"

namespace graft {
namespace {

struct BenchArguments {
  std::string shape = "smollm2-135m";
  std::string quantization = "nf4";
  int jobs = 4;
  int rank = 16;
  int length = 0;
  int batch_size = 2;
  int steps = 3;
  bool json = false;
  HardwareOptions hardware;
};

std::string ReadShape(const std::string& shape) {
  if (const std::string config = NamedShape(Lower(shape)); !config.empty()) return config;
  if (std::filesystem::is_regular_file(shape)) return ReadFile(shape);
  throw InputError("--shape {} is not a config.json, nor one of: {}", shape, Join(ShapeNames()));
}

// Operations a second in the best of some large dense products. Values matter: zeros would draw less power.
double MeasurePeak(Device& device) {
  const int rows = device.row_limits().pass;
  const int width = std::min(rows, 8192);
  const Type type = device.compute_type();
  std::vector<float> values(static_cast<size_t>(rows) * width);
  RandomWeights()("", 0, values);
  const Buffer floats = device.AllocateCopy<float>(values);
  const Buffer memory = device.Allocate(2 * values.size() * SizeOf(type));
  const Matrix both = Matrix::Dense(memory.get(), type, 2 * rows, width);
  const Matrix x = both.Rows({0, rows});
  device.Run(ops::Copy{Matrix::Dense(floats.get(), Type::kFloat32, rows, width), x});

  const std::vector<Range> chunks = {{0, rows}};
  double peak = 0;
  for (const double start = SteadySeconds(); SteadySeconds() - start < 0.5;) {
    ProfilingDevice profiler(device);
    profiler.enabled = true;
    profiler.Run(ops::FrozenProduct{.x = x,
                                    .weight = {DenseFormat(type), width, width, x.data},
                                    .chunks = chunks,
                                    .y = both.Rows({rows, rows})});
    const ProfilingDevice::Cost cost = profiler.costs.begin()->second;
    peak = std::max(peak, cost.operations / cost.seconds);
  }
  return peak;
}

Json Measure(const BenchArguments& arguments) {
  const std::string config = ReadShape(arguments.shape);
  ModelSpec spec = ParseModelSpec(config);
  spec.tables_in_bfloat16 = ValueOr(Json::parse(config), "dtype", Json()) == "bfloat16";
  const Hardware hardware = OpenHardware(arguments.hardware);
  const int length =
      arguments.length > 0
          ? arguments.length
          : std::min(spec.context, hardware.device_class == v1::DEVICE_CLASS_CUDA ? 2048 : 128);
  if (length > spec.context) throw InputError("--length is more than the shape's context, {}", spec.context);
  const double peak = MeasurePeak(*hardware.device);
  ProfilingDevice device(*hardware.device);
  FrozenModel model(device, spec, arguments.quantization, RandomWeights());
  Trainer trainer(device, model, hardware.memory_bytes);

  std::vector<const TrainingJob*> jobs;
  for (int index = 0; index < arguments.jobs; ++index) {
    v1::JobSpec job;
    job.set_name(fmt::format("job-{}", index));
    job.mutable_method()->set_rank(arguments.rank);
    job.mutable_train()->set_steps(1 << 30);
    SyntheticJob made = MakeSyntheticJob(job, spec, std::vector(arguments.batch_size, length));
    jobs.push_back(&trainer.Add(made.job, std::move(made.data)));
  }
  // Trains until every job has made that many updates, and returns the seconds and the tokens.
  const auto train_until = [&](int step) {
    const double start = SteadySeconds();
    const int64_t rows_before = trainer.rows_run();
    while (std::ranges::any_of(jobs, [&](const TrainingJob* job) { return job->progress().step() < step; })) {
      for (const TrainingJob* job : trainer.RunPass()) {
        if (job->failure()) throw Error("{}", job->failure().value_or(""));
      }
    }
    return std::pair(SteadySeconds() - start,
                     static_cast<double>(trainer.rows_run() - rows_before) * length / (length - 1));
  };
  train_until(1);  // Warm-up.
  const auto [seconds, tokens] = train_until(1 + arguments.steps);
  device.enabled = true;
  const double profiled_tokens = train_until(2 + arguments.steps).second;

  Json by_op = Json::object();
  double operations = 0;
  for (const auto& [name, cost] : device.costs) {
    by_op[std::string(name)] = {{"microseconds_per_token", cost.seconds / profiled_tokens * 1e6},
                                {"flops", cost.operations / cost.seconds}};
    operations += cost.operations / profiled_tokens;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {{"device", device.name()},
          {"config", Json::parse(config)},
          {"jobs", arguments.jobs},
          {"rank", arguments.rank},
          {"batch_size", arguments.batch_size},
          {"steps", arguments.steps},
          {"length", length},
          {"tokens_per_second", tokens / seconds},
          {"peak_flops", peak},
          {"share_of_peak", operations * tokens / seconds / peak},
          {"device_bytes", trainer.used_bytes()},
          {"peak_resident_bytes", usage.ru_maxrss * 1024},
          {"ops", by_op}};
}

void PrintMeasurement(const BenchArguments& arguments, const Json& result) {
  const auto number = [](const Json& object, const char* key) { return object[key].get<double>(); };
  PrintTable(
      {{"device", result["device"]},
       {"work", fmt::format("{} as {}; {} jobs of rank {}; {} × {} tokens an update", arguments.shape,
                            arguments.quantization, arguments.jobs, arguments.rank, arguments.batch_size,
                            number(result, "length"))},
       {"speed", fmt::format("{:.0f} tokens a second, {:.0f}% of the measured peak of {:.0f} GFLOP/s",
                             number(result, "tokens_per_second"), 100 * number(result, "share_of_peak"),
                             number(result, "peak_flops") / 1e9)},
       {"memory", fmt::format("{} on the device; the process peaked at {}", ByteSize(result["device_bytes"]),
                              ByteSize(result["peak_resident_bytes"]))},
       {}});
  std::multimap<double, TableRow, std::greater<>> slowest;
  for (const auto& [name, op] : result["ops"].items()) {
    const double time = number(op, "microseconds_per_token");
    slowest.emplace(
        time, TableRow{name, fmt::format("{:.2f}", time),
                       number(op, "flops") > 0 ? fmt::format("{:.0f}", number(op, "flops") / 1e9) : ""});
  }
  std::vector<TableRow> rows = {{"OP", "MICROSECONDS A TOKEN", "GFLOP/S"}};
  for (const auto& [time, row] : slowest) rows.push_back(row);
  PrintTable(rows);
}

}  // namespace

Action DefineBench(CLI::App& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  const auto count = [&](const char* name, int& value, int least, const char* description) {
    return command.add_option(name, value, description)->check(CLI::Range(least, 1 << 20).description(""));
  };
  command.add_option("--shape", arguments->shape, "A config.json, or one of: " + Join(ShapeNames()))
      ->capture_default_str();
  command.add_option("--quantization", arguments->quantization, "Of the base")
      ->check(CLI::IsMember({"nf4", "int8", "fp8", "none"}))
      ->capture_default_str();
  count("--jobs", arguments->jobs, 1, "Jobs trained at once")->capture_default_str();
  count("--rank", arguments->rank, 1, "Each job's LoRA rank, on every linear")->capture_default_str();
  count("--length", arguments->length, 2, "Tokens in an example; by default 2,048 on a GPU and 128 on a CPU");
  count("--batch-size", arguments->batch_size, 1, "Examples in each job's update")->capture_default_str();
  count("--steps", arguments->steps, 1, "Updates to time, after one to warm up")->capture_default_str();
  AddHardwareOptions(command, arguments->hardware);
  AddJsonFlag(command, arguments->json);
  return [=] {
    const Json result = Measure(*arguments);
    arguments->json ? fmt::print("{}\n", Dump(result, 2)) : PrintMeasurement(*arguments, result);
    return 0;
  };
}

}  // namespace graft
