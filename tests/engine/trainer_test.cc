#include "engine/arena.h"
#include "engine/memory_needs.h"
#include "kernels/reference/reference_device.h"
#include "tests/engine/rig.h"
#include "tests/support.h"

namespace graft {
namespace {

TEST(Trainer, ASmallJobDoesNotWaitForALargeOne) {
  ReferenceDevice device;
  Rig rig(device, "llama", "none", 16);
  const TrainingJob& large =
      rig.Add(rig.MakeJob(R"({"name": "large", "train": {"steps": 1}})", std::vector(40, 16)));
  const TrainingJob& small = rig.Add(rig.MakeJob(R"({"name": "small", "train": {"steps": 4}})", {6}));
  rig.Train(small);
  EXPECT_TRUE(small.finished());
  EXPECT_EQ(large.progress().step(), 0);
}

TEST(Trainer, OwnersShareARankEquallyHoweverManyJobsTheyHave) {
  ReferenceDevice device;
  Rig rig(device, "llama", "none", 1);  // No two chunks fit in a pass.
  const auto add = [&](const std::string& name, const std::string& owner) {
    const SyntheticJob made =
        rig.MakeJob(fmt::format(R"({{"name": "{}", "train": {{"steps": 99}}}})", name), {5});
    return &rig.trainer.Add(made.job, made.data, nullptr, owner);
  };
  const TrainingJob* single = add("only", "modest");
  for (const char* name : {"a", "b", "c"}) add(name, "greedy");
  for (int pass = 0; pass < 24; ++pass) rig.trainer.RunPass();
  EXPECT_EQ(single->progress().step(), 12);
}

// The device memory that `made` takes with chunks of `chunk_rows`, the base included.
size_t MeasureUsedBytes(Device& device, const SyntheticJob& made, int chunk_rows) {
  Rig rig(device, "llama", "nf4", chunk_rows);
  rig.Train(rig.Add(made));
  return rig.trainer.used_bytes();
}

TEST(Trainer, ALoneJobFillsThePassAsFarAsMemoryAllows) {
  ReferenceDevice device;
  Rig fixed(device, "llama", "nf4", 20);
  const SyntheticJob made = fixed.MakeJob(R"({"name": "job", "train": {"steps": 1}})", std::vector(6, 11));
  const Checkpoint expected = fixed.Complete(made);
  const auto count_passes = [&](size_t memory_bytes) {
    Rig rig(device, "llama", "nf4", 20, memory_bytes);
    rig.device.grows_chunks = true;
    const TrainingJob& job = rig.Add(made);
    int pass_count = 0;
    while (!rig.trainer.RunPass().empty()) ++pass_count;
    EXPECT_LT(RelativeError(job.Save().first_moments, expected.first_moments), 1e-4);
    EXPECT_EQ(rig.device.op_counts["Attention"], rig.device.op_counts["AttentionBackward"])
        << "it recomputed";
    return pass_count;
  };
  EXPECT_EQ(count_passes(1 << 30), 1);
  const size_t fixed_bytes =
      fixed.model.bytes() + JobStateBytes(made.job, fixed.base.spec(), device.compute_type());
  const size_t buffer_bytes =
      MeasureUsedBytes(device, made, 60) - fixed_bytes;  // 2.5 times the whole batch's pass.
  EXPECT_EQ(count_passes(fixed_bytes + buffer_bytes * 3 / 8), 2);
}

TEST(Trainer, ASmallPassOfSeveralJobsRecomputesRatherThanShrinks) {
  constexpr int kChunkRows = 1000;
  ReferenceDevice device;
  Rig roomy(device, "llama", "nf4", kChunkRows);
  const SyntheticJob first = roomy.MakeJob(R"({"name": "a", "train": {"steps": 1}})", {60});
  const SyntheticJob second = roomy.MakeJob(R"({"name": "b", "train": {"steps": 1}})", {60});
  const Checkpoint expected = roomy.Complete(first);
  const size_t fixed_bytes =
      roomy.model.bytes() + 2 * JobStateBytes(first.job, roomy.base.spec(), device.compute_type());
  const size_t buffer_bytes = roomy.trainer.used_bytes() - roomy.model.bytes();  // 2.5 times one job's pass.

  Rig tight(device, "llama", "nf4", kChunkRows, fixed_bytes + buffer_bytes * 2 / 3);
  const TrainingJob& job = tight.Add(first);
  tight.Add(second);
  EXPECT_EQ(tight.trainer.RunPass().size(), 2);
  EXPECT_EQ(tight.device.op_counts["Attention"], 2 * tight.device.op_counts["AttentionBackward"]);
  EXPECT_EQ(job.Save().weights, expected.weights);
}

TEST(Trainer, CachedWeightsChangeNoBitAndGiveWayToALargerPass) {
  ReferenceDevice device(Type::kBFloat16);
  Rig uncached(device, "llama", "nf4");
  const SyntheticJob small = uncached.MakeJob(R"({"name": "small", "train": {"steps": 3}})", {9});
  const SyntheticJob large = uncached.MakeJob(R"({"name": "large", "train": {"steps": 1}})", {400});
  Rig rig(device, "llama", "nf4", 48, MeasureUsedBytes(device, large, 48) * 2 / 3);
  rig.device.caches_weights = true;

  EXPECT_EQ(rig.Complete(small).weights, uncached.Complete(small).weights);
  EXPECT_TRUE(rig.model.has_cache());
  EXPECT_EQ(rig.Complete(large).weights, uncached.Complete(large).weights);
  EXPECT_FALSE(rig.model.has_cache());
}

TEST(Trainer, ExamplesMadeForAnotherBaseNeverReachAKernel) {
  ReferenceDevice device;
  Rig rig(device, "gpt2", "none");
  EXPECT_THROW(rig.Add(rig.MakeJob(R"({"name": "long", "train": {"steps": 1}})", {161})), InputError);
  SyntheticJob made = rig.MakeJob(R"({"name": "foreign", "train": {"steps": 1}})");
  made.data.train.mutable_examples()->set_ids(3, 389);
  EXPECT_THROW(rig.Add(made), InputError);
}

TEST(MemoryNeeds, OneJobOnTheEightBillionShapeFitsTwelveGigabytesOfAGpu) {
  const ModelSpec model = ParseModelSpec(NamedShape("qwen3-8b"));
  v1::Job job;
  job.mutable_base()->set_quantization("nf4");
  const v1::MemoryNeeds needs = CountMemoryNeeds(job, model, v1::DEVICE_CLASS_CUDA, 2048, 2048);
  EXPECT_GT(needs.base_bytes(), 6e9);
  EXPECT_LT(needs.base_bytes() + needs.state_bytes() + needs.pass_bytes(), 10e9);
}

TEST(Arena, ReusesAndJoinsWhatIsFreed) {
  std::vector<std::byte> memory(4096);
  Arena arena(memory.data());
  Tensor first = arena.Allocate(Type::kFloat32, 1, 64);
  Tensor second = arena.Allocate(Type::kFloat32, 1, 64);
  const Tensor third = arena.Allocate(Type::kBFloat16, 1, 1);
  first = second = {};
  EXPECT_EQ(arena.Allocate(Type::kFloat32, 2, 64).data, memory.data());
  EXPECT_EQ(arena.peak_bytes(), 768);
}

TEST(Families, SettingsThatChangeTheMathematicsAreRefused) {
  const auto refusal = [](const std::string& settings) {
    return Refusal([&] {
      ParseModelSpec(R"({"model_type": "llama", "vocab_size": 9, "hidden_size": 8, "intermediate_size": 8,
                         "num_hidden_layers": 1, "num_attention_heads": 2, )" +
                     settings + "}");
    });
  };
  EXPECT_THAT(refusal(R"("rope_scaling": {"rope_type": "yarn"})"), HasSubstr("\"yarn\" is not supported"));
  EXPECT_THAT(refusal(R"("hidden_act": "relu")"), HasSubstr("hidden_act is \"relu\""));
  EXPECT_THAT(refusal(R"("partial_rotary_factor": 0.5)"), HasSubstr("partial_rotary_factor"));
  EXPECT_THAT(refusal(R"("quantization_config": {"bits": 4})"), HasSubstr("already quantized"));
  EXPECT_THAT(
      refusal(R"("model_type": "gemma3_text", "num_key_value_heads": 1, "final_logit_softcapping": 30)"),
      HasSubstr("final_logit_softcapping"));
  EXPECT_THAT(refusal(R"("model_type": "bert", "position_embedding_type": "relative_key")"),
              HasSubstr("position_embedding_type"));
  EXPECT_THAT(refusal(R"("num_key_value_heads": "two")"), HasSubstr("config.json is not valid"));
}

}  // namespace
}  // namespace graft
