// What is particular to each method.

#include "engine/tasks/task.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/engine/method_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class Methods : public testing::Test {
 protected:
  // Those of all the tensors whose names end so.
  static std::vector<float> Values(const Checkpoint& checkpoint, const std::string& ending,
                                   bool moments = false) {
    std::vector<float> values;
    for (const Parameter& parameter : checkpoint.parameters) {
      if (parameter.name.ends_with(ending) && !parameter.name.starts_with("frozen"))
        std::ranges::copy(parameter.In(moments ? checkpoint.first_moments : checkpoint.weights),
                          std::back_inserter(values));
    }
    return values;
  }

  static double Sparsity(const std::vector<float>& values) {
    return static_cast<double>(std::ranges::count(values, 0.0F)) / static_cast<double>(values.size());
  }

  Checkpoint Train(const std::string& method, const std::string& train = R"("steps": 6)") {
    return rig_.Complete(MethodJob(rig_, method, train));
  }
  std::string RefusalOf(const std::string& method) {
    return Refusal([&] { MethodJob(rig_, method); });
  }

  CpuDevice device_{1, Type::kFloat32};
  Rig rig_{device_, "gpt2", "nf4"};
};

TEST_F(Methods, ThoseWithNoVirtualTokensStartAsTheBase) {
  const double base = Train("lora").metrics[0].loss;
  for (const char* method : {"dora", "ia3", "bitfit", "houlsby", "pfeiffer", "parallel", "loreft", "full",
                             "diff_pruning", "movement_pruning"})
    EXPECT_NEAR(Train(method).metrics[0].loss, base, 1e-5) << method;
}

TEST_F(Methods, APrefixAndAPromptStartAsTheirTokensWould) {
  const std::string start = R"("init_ids": [7, 8, 9]})";
  SyntheticJob plain = MethodJob(rig_, "lora");
  v1::Examples longer;
  for (int i = 0; i < CountOf(plain.data.train.examples()); ++i) {
    const Example example = ExampleAt(plain.data.train, i);
    std::vector<int32_t> ids = {7, 8, 9};
    ids.append_range(example.ids);
    Append(ids, ids.size() - example.supervised_tokens(), longer);
  }
  plain.data.train = TrainingShard(longer, plain.job.spec().train(), 0, 99);
  const double expected = rig_.Complete(plain).metrics[0].loss;
  EXPECT_NEAR(Train(R"("method": {"type": "prompt", )" + start).metrics[0].loss, expected, 1e-5);
  EXPECT_NEAR(Train(R"("method": {"type": "prefix", )" + start).metrics[0].loss, expected, 1e-5);
}

TEST_F(Methods, WhatFollowsAGistSeesTheInstructionOnlyThroughIt) {
  const Checkpoint trained = Train("gist");
  const Adapter adapter(rig_.device, rig_.model, trained);
  const auto logits = [&](int32_t instruction, bool copies) {
    Chunk chunk(adapter.spec().framing);
    chunk.AddSequence(std::vector{instruction, 5, 6, 7}, 3, 0, 0);
    chunk.target_rows = {chunk.count() - 1};
    if (!copies) chunk.copied_rows.clear();
    Batch batch;
    batch.Add(&adapter, chunk);
    return rig_.device.DownloadFloats(Executor(rig_.device, rig_.model).Logits(batch));
  };
  EXPECT_NE(logits(1, true), logits(2, true));
  EXPECT_EQ(logits(1, false), logits(2, false));
}

TEST_F(Methods, LoreftEditsThePromptsEndsWithOrthonormalRows) {
  const Checkpoint trained = Train(
      R"("method": {"type": "loreft", "rank": 2, "first_positions": 1, "last_positions": 2, "layers": [0]})");
  const std::vector<float> rows = Values(trained, "rotation");
  const auto dot = [&](int a, int b) {
    return std::inner_product(&rows[a * 40], &rows[a * 40] + 40, &rows[b * 40], 0.0);
  };
  EXPECT_NEAR(dot(1, 1), 1, 1e-5);
  EXPECT_NEAR(dot(0, 1), 0, 1e-5);
  Chunk chunk(AdapterSpec::Of(trained.job, rig_.base.spec()).framing);
  chunk.AddSequence(std::vector<int32_t>(9), 6, 0, 0);
  EXPECT_THAT(chunk.marked_rows, ElementsAre(0, 4, 5));
}

TEST_F(Methods, EachPartOfAJobMovesAtItsOwnRate) {
  // AdamW's first step moves every weight by the rate.
  const Checkpoint plus =
      Train(R"("method": {"combined": [{"lora_plus": 8}, {"type": "bitfit"}]})", R"("steps": 1)");
  EXPECT_NEAR(std::ranges::max(Values(plus, "lora_B.weight")), 8 * 2e-4, 1e-6);
  EXPECT_NEAR(std::ranges::max(Values(plus, "bias_change")), 1e-3, 1e-6);
}

TEST_F(Methods, SparseResultsHaveTheSparsityAskedForAndSmallFiles) {
  const TestFolder folder;
  WriteCheckpoint(Train("full"), folder / "full");
  for (const std::string method :
       {"diff_pruning", "lottery_ticket", "magnitude_pruning", "movement_pruning"}) {
    SCOPED_TRACE(method);
    const Checkpoint result = Train(fmt::format(R"("method": {{"type": "{}", "sparsity": 0.97}})", method));
    for (const char* ending : {".mask", ".weight_change"}) {
      EXPECT_GE(Sparsity(Values(result, ending)), 0.97);
      EXPECT_LT(Sparsity(Values(result, ending)), 0.98);
    }
    WriteCheckpoint(result, folder / method);
    EXPECT_LT(file_size(folder / method), file_size(folder / "full") / 3);
    if (method.starts_with("m")) {  // These prune the weights themselves.
      const Adapter adapter(rig_.device, rig_.model, result);
      EXPECT_GE(Sparsity(adapter.Download(*adapter.spec().linears[0].weights)), 0.97);
    }
  }
}

TEST_F(Methods, MagnitudePruningKeepsTheLargestWeights) {
  const Checkpoint result =
      Train(R"("method": {"type": "magnitude_pruning", "rounds": 1})", R"("steps": 3, "learning_rate": 0)");
  const std::vector<float> mask = Values(result, "h.0.attn.c_attn.mask");
  std::array<std::vector<float>, 2> sizes;
  for (int i = 0; i < std::ssize(mask); ++i)
    sizes[mask[i] > 0 ? 1 : 0].push_back(std::abs(rig_.model.linear(0).weight.Get(i / 40, i % 40)));
  EXPECT_LE(std::ranges::max(sizes[0]), std::ranges::min(sizes[1]));
}

TEST_F(Methods, MovementScoresRiseWhereWeightsMoveAwayFromZero) {
  const TrainingJob& job =
      rig_.Add(MethodJob(rig_, R"("method": {"type": "movement_pruning", "rounds": 1})"));
  rig_.Train(job, 1);
  const std::vector<float> of_weights = Values(job.Save(), "h.0.attn.c_attn.weight_change", true);
  std::vector<float> expected(of_weights.size());
  for (int i = 0; i < std::ssize(expected); ++i)
    expected[i] = of_weights[i] * rig_.model.linear(0).weight.Get(i / 40, i % 40);
  EXPECT_LT(RelativeError(Values(job.Save(), "h.0.attn.c_attn.scores", true), expected), 1e-5);
}

TEST_F(Methods, ALotteryTicketRewindsAndItsMaskCanBeReused) {
  const TrainingJob& job = rig_.Add(MethodJob(rig_, "lottery_ticket"));
  rig_.Train(job, 2);
  EXPECT_EQ(Sparsity(Values(job.Save(), ".weight_change")), 1);
  EXPECT_EQ(Sparsity(job.Save().second_moments), 1);
  rig_.Train(job);
  EXPECT_EQ(job.Save().metrics[2].learning_rate, job.Save().metrics[0].learning_rate);
  rig_.trainer.Remove("subject");

  const SyntheticJob made = MethodJob(rig_, "reused_mask");
  const std::vector<float> mask = Values(*made.data.references[1], ".mask");
  std::vector<float> changed = Values(rig_.Complete(made), ".weight_change");
  for (float& value : changed) value = value != 0 ? 1 : 0;
  EXPECT_EQ(changed, mask);
}

TEST_F(Methods, AnAdapterUnderneathActsAsItDoesAloneAndStaysFrozen) {
  for (const std::string under :
       {"dora", "houlsby", "prefix", "loreft", "magnitude_pruning", "diff_pruning"}) {
    const SyntheticJob made = MethodJob(rig_, fmt::format(R"("on_top_of": ["{}-1"])", under));
    const Checkpoint& source = *made.data.references[0];
    const Adapter alone(rig_.device, rig_.model, source);
    Batch batch;
    batch.Add(&alone, rig_.Add(made).round().NextChunks()[0]);
    Executor executor(rig_.device, rig_.model);
    const std::vector<float> expected = executor.Evaluate(batch);
    batch.members[0].adapter = &rig_.Add(made).adapter();
    EXPECT_LT(RelativeError(executor.Evaluate(batch), expected), 1e-6) << under;

    const Checkpoint result = rig_.Complete(made);
    for (const Parameter& parameter : source.parameters)
      EXPECT_TRUE(std::ranges::equal(ValuesOf(parameter, "frozen0." + parameter.name, result, result.weights),
                                     parameter.In(source.weights)));
  }
}

TEST_F(Methods, WhatCannotApplyIsRefusedWithTheReason) {
  for (const auto& [method, reason] : std::vector<std::pair<std::string, std::string>>{
           {R"("method": {"type": "houlsbey"})", R"(Did you mean "houlsby"?)"},
           {R"("method": {"type": "ia3", "rank": 4})", R"(ia3 has no option "rank")"},
           {R"("method": {"type": "prefix", "layers": [0]})", R"(prefix has no option "layers")"},
           {R"("method": {"layers": [2]})", "the base's layers are 0 to 1"},
           {R"("method": {"type": "dora", "targets": ["c_attn.q"]})", "dora adapts whole modules"},
           {R"("method": {"targets": ["c_attn", "c_attn.v"]})", "and a slice of it"},
           {R"("method": {"type": "prompt", "tokens": 159})", "leaves no room"},
           {R"("method": {"type": "lottery_ticket", "sparsity": 1})", "less than 1"},
           {R"("method": {"combined": [{"type": "prefix"}, {"type": "prompt"}]})", "only one of prefix"},
           {R"("method": {"combined": [{}, {"type": "dora"}]})", "would both have"},
           {R"("method": {"combined": [{"type": "full"}, {"type": "diff_pruning"}]})",
            "both replace the weights"},
           {R"("method": {"type": "fusion", "adapters": ["lora-1", "lora-2"]})", "this one is lora"},
           {R"("method": {"type": "fusion", "adapters": ["houlsby-1", "pfeiffer-2"]})", "the same method"}}) {
    EXPECT_THAT(RefusalOf(method), HasSubstr(reason));
  }
  Rig encoder(device_, "bert", "nf4");
  EXPECT_THAT(Refusal([&] { MethodJob(encoder, "gist"); }), HasSubstr("gist needs a decoder"));
}

TEST(MaskedTokens, AreFifteenPercentOfTheTextAndMostlyHidden) {
  v1::Examples examples;
  Append(std::vector<int32_t>(2002, 5), 0, examples);
  Chunk chunk({.causal = false});
  v1::Job job;
  job.set_mask_token(1);
  MakeMaskedTokenTask(job, 100'000)->Add(ExampleAt(examples, 0), 7, {}, chunk);
  ASSERT_EQ(chunk.target_count(), 300);
  EXPECT_NEAR(std::ranges::count(chunk.ids, 1), 240, 20);
  EXPECT_NEAR(std::ranges::count(chunk.ids, 5), 1702 + 30, 15);
  for (const int32_t row : chunk.target_rows) chunk.ids[row] = 5;
  EXPECT_EQ(std::ranges::count(chunk.ids, 5), 2002);
  EXPECT_GT(chunk.target_rows.front(), 0);
  EXPECT_LT(chunk.target_rows.back(), 2001);
}

}  // namespace
}  // namespace graft
