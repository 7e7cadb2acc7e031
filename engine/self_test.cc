#include "engine/self_test.h"

#include "common/relative_error.h"
#include "engine/synthetic.h"
#include "engine/trainer.h"
#include "kernels/reference/reference_device.h"

namespace graft {
namespace {

// Between them they run every op of LoRA, and attention at the head sizes of real models.
constexpr std::array kTestModels = {
    std::pair("nf4", R"({"model_type": "qwen3", "vocab_size": 99, "hidden_size": 64, "intermediate_size": 64,
                         "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 128})"),
    std::pair("none", R"({"model_type": "llama", "vocab_size": 99, "hidden_size": 32, "intermediate_size": 32,
                         "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 256})"),
    std::pair(
        "int8",
        R"({"model_type": "gpt2", "vocab_size": 99, "n_embd": 64, "n_inner": 64, "n_layer": 1, "n_head": 1})")};

std::vector<Checkpoint> UpdateOnce(Device& device, const char* quantization, const ModelSpec& spec,
                                   int longest, int second_rank) {
  FrozenModel model(device, spec, quantization, RandomWeights());
  Trainer trainer(device, model, SIZE_MAX);
  std::vector<const TrainingJob*> jobs;
  for (const auto& [rank, length] : {std::pair(8, longest), std::pair(second_rank, 5)}) {
    v1::JobSpec job;
    job.set_name(std::to_string(rank));
    job.mutable_method()->set_rank(rank);
    job.mutable_method()->set_dropout(0.1);
    job.mutable_train()->set_steps(1);
    SyntheticJob made = MakeSyntheticJob(job, spec, {length});
    const AdapterSpec adapter(made.job, spec);
    Checkpoint start{.parameters = adapter.Stored(), .weights = std::vector<float>(adapter.trained_size())};
    RandomWeights()("adapter", 0, start.weights);  // With B at zero, half of the gradients would be too.
    jobs.push_back(&trainer.Add(made.job, std::move(made.data), &start));
  }
  while (!trainer.RunPass().empty()) continue;
  std::vector<Checkpoint> results;
  for (const TrainingJob* job : jobs) {
    if (job->failure()) throw DeviceFailure("{}", *job->failure());
    results.push_back(job->Save());
  }
  return results;
}

// Returns x·Wᵀ, or x·W if `backward`, for a fixed x and fixed FP8 weights W. It is tested apart from the
// updates, in which FP8's rounding would magnify the small differences between two devices.
std::vector<float> MultiplyInFloat8(Device& device, bool backward) {
  constexpr int kSide = 48;
  std::vector<float> values(size_t{kSide} * kSide);
  RandomWeights()("fp8", 0, values);
  std::vector<std::byte> codes(values.size());
  std::vector<float> scales(kSide);
  Encode(MakeValueReader(values), {Format::kFloat8, kSide, kSide, codes.data(), scales.data()});
  const Buffer device_codes = device.AllocateCopy<std::byte>(codes);
  const Buffer device_scales = device.AllocateCopy<float>(scales);
  const Buffer floats = device.AllocateCopy<float>(values);
  const Buffer memory = device.Allocate(2 * values.size() * SizeOf(device.compute_type()));

  const Range rows{0, kSide};
  const Matrix exact = Matrix::Dense(floats.get(), Type::kFloat32, kSide, kSide);
  const Matrix x = Matrix::Dense(memory.get(), device.compute_type(), kSide, kSide);
  const Matrix y = x.Rows({kSide, kSide});
  device.Run(ops::Copy{exact, x});
  device.Run(ops::FrozenProduct{
      .x = x,
      .weight = {Format::kFloat8, kSide, kSide, device_codes.get(), As<float>(device_scales)},
      .backward = backward,
      .chunks = {&rows, 1},
      .y = y});
  device.Run(ops::Copy{y, exact});
  return device.DownloadFloats(exact);
}

void RequireClose(std::string_view what, std::span<const float> actual, std::span<const float> expected,
                  double tolerance) {
  const double error = RelativeError(actual, expected);
  if (!(error <= tolerance)) throw DeviceFailure("{} is off by {:.2g} of the reference's", what, error);
}

}  // namespace

void TestDevice(Device& device) {
  ReferenceDevice reference(device.compute_type());
  const double tolerance = device.compute_type() == Type::kFloat32 ? 1e-3 : 0.05;
  // On a GPU, the first model's example is long enough for attention to reuse its buffers.
  constexpr int kShort = 68;
  int length = device.row_limits().chunk == kCudaRowLimits.chunk ? 260 : kShort;
  try {
    for (const auto& [quantization, config] : kTestModels) {
      const ModelSpec spec = ParseModelSpec(config);
      // On Hopper, only ranks that are multiples of 8 use the fused GEMM.
      const int rank = quantization == kTestModels[0].first ? 16 : 3;
      const std::vector<Checkpoint> expected = UpdateOnce(reference, quantization, spec, length, rank);
      const std::vector<Checkpoint> actual =
          UpdateOnce(device, quantization, spec, std::exchange(length, kShort), rank);
      for (size_t i = 0; i < expected.size(); ++i) {
        const auto loss = [](const Checkpoint& result) {
          return std::array{static_cast<float>(result.progress.loss())};
        };
        RequireClose("the loss", loss(actual[i]), loss(expected[i]), tolerance / 10);
        for (const Parameter& parameter : expected[i].parameters) {
          RequireClose("the gradient of " + parameter.name, parameter.In(actual[i].first_moments),
                       parameter.In(expected[i].first_moments), tolerance);
        }
        RequireClose("the new weights' value", actual[i].weights, expected[i].weights, tolerance / 10);
      }
    }
    for (const bool backward : {false, true}) {
      RequireClose("an FP8 product", MultiplyInFloat8(device, backward),
                   MultiplyInFloat8(reference, backward), tolerance / 10);
    }
  } catch (const std::exception& error) {
    throw DeviceFailure("{} failed its self-test, and will not train: {}", device.name(), error.what());
  }
}

}  // namespace graft
