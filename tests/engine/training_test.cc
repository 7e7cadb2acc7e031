#include "engine/generate.h"
#include "engine/memory_needs.h"
#include "engine/self_test.h"
#include "tests/devices.h"
#include "tests/engine/rig.h"
#include "tests/support.h"

namespace graft {
namespace {

constexpr const char* kSubject = R"({"name": "subject", "method": {"rank": 5, "dropout": 0.2},
                                     "train": {"steps": 5, "batch_size": 3, "learning_rate": 0.01, "seed": 7}})";

// On CPUs these hold bit for bit.
class Isolation : public DeviceTest {};

TEST_P(Isolation, NeighboursThatDivergeJoinLateOrLeaveChangeNoBit) {
  for (const char* quantization : {"nf4", "int8", "fp8", "none"}) {
    SCOPED_TRACE(quantization);
    Rig rig(*device_, "llama", quantization);
    const Checkpoint alone = rig.Complete(rig.MakeJob(kSubject));

    const TrainingJob& wild =
        rig.Add(rig.MakeJob(R"({"name": "a-wild", "train": {"steps": 9, "learning_rate": 1e30}})", {5, 11}));
    rig.Add(rig.MakeJob(
        R"({"name": "leaves", "method": {"targets": ["v_proj"], "dropout": 0.5}, "train": {"steps": 99}})"));
    const TrainingJob& subject = rig.Add(rig.MakeJob(kSubject));
    rig.Train(subject, 2);
    rig.trainer.Remove("leaves");
    rig.Add(rig.MakeJob(R"({"name": "late", "method": {"rank": 2}, "train": {"steps": 99}})", {3, 60}));
    rig.Train(subject);

    EXPECT_THAT(wild.failure().value_or(""), HasSubstr("diverged at step 2"));
    EXPECT_EQ(subject.Save().weights, alone.weights);
  }
}

TEST_P(Isolation, AJobSavedAfterAnyPassResumesExactly) {
  Rig rig(*device_, "gpt2", "nf4", 20);
  SyntheticJob made = rig.MakeJob(kSubject);
  made.job.mutable_spec()->mutable_train()->set_eval_every(2);
  made.data.eval = made.data.train;
  const Checkpoint calm = rig.Complete(made);

  const TrainingJob& job = rig.Add(made);
  std::vector<Checkpoint> saves;
  while (!rig.trainer.RunPass().empty()) saves.push_back(job.Save());
  rig.trainer.Remove(made.job.id());
  ASSERT_GT(saves.size(), calm.metrics.size());
  for (size_t i = 0; i < saves.size(); i += 3) {
    const Checkpoint resumed = rig.Complete(made, &saves[i]);
    EXPECT_EQ(resumed.weights, calm.weights);
    EXPECT_EQ(resumed.metrics[3].eval_loss, calm.metrics[3].eval_loss);
    EXPECT_EQ(resumed.progress.tokens(), calm.progress.tokens());
  }
}

TEST_P(Isolation, RecomputingToFitInMemoryChangesNoBit) {
  Rig roomy(*device_, "qwen3", "nf4");
  const SyntheticJob made =
      roomy.MakeJob(R"({"name": "long", "method": {"dropout": 0.1}, "train": {"steps": 2}})", {300});
  const Checkpoint kept = roomy.Complete(made);
  const size_t state_bytes = JobStateBytes(made.job, roomy.base.spec(), device_->compute_type());
  const size_t pass_bytes = roomy.trainer.used_bytes() - roomy.model.bytes();

  Rig tight(*device_, "qwen3", "nf4", 48, roomy.model.bytes() + state_bytes + pass_bytes * 2 / 3);
  EXPECT_EQ(tight.Complete(made).weights, kept.weights);
  EXPECT_EQ(tight.device.op_counts["Attention"], 2 * roomy.device.op_counts["Attention"]);
}

GRAFT_ON_EVERY_DEVICE(Isolation);

class Training : public DeviceTest {
 protected:
  double rounding() const { return exact() ? 1e-4 : 0.02; }
};

TEST_P(Training, UnequalExamplesGiveTheSameGradientHoweverTheyAreChunked) {
  const auto first_moments = [&](int chunk_rows) {
    Rig rig(*device_, "llama", "nf4", chunk_rows);
    return rig.Complete(rig.MakeJob(R"({"name": "job", "method": {"dropout": 0.3}, "train": {"steps": 1}})"))
        .first_moments;
  };
  EXPECT_LT(RelativeError(first_moments(1), first_moments(500)), rounding());
}

TEST_P(Training, ASharedPromptIsComputedOnceWithTheSameGradient) {
  for (const char* family : {"gpt2", "qwen2"}) {
    Rig rig(*device_, family, "nf4");
    SyntheticJob made = rig.MakeJob(R"({"name": "job", "train": {"steps": 2}})", {60, 54, 57});
    v1::Examples& examples = *made.data.train.mutable_examples();
    for (int i = 0; i < 52; ++i) {
      for (const int first : {0, 60, 114}) {
        examples.set_ids(first + i, i < 50 ? i : first);
        examples.set_supervised(first + i, false);
      }
    }
    const Checkpoint shared = rig.Complete(made);
    EXPECT_EQ(rig.trainer.rows_run(),
              2 * (50 + 9 + 3 + 56));  // The third example is left for a chunk of its own.

    made.job.mutable_spec()->mutable_method()->set_dropout(
        1e-30);  // It drops nothing, and turns sharing off.
    const Checkpoint apart = rig.Complete(made);
    EXPECT_EQ(rig.trainer.rows_run(), 2 * 118 + 2 * (59 + 53 + 56));
    EXPECT_LT(RelativeError(shared.first_moments, apart.first_moments), rounding());
  }
}

TEST_P(Training, PackedExamplesHaveTheLossesThatTheyHaveAlone) {
  Rig rig(*device_, "gpt2", "nf4");
  const v1::Examples examples = rig.MakeJob(kSubject).data.train.examples();
  Executor executor(rig.device, rig.model);
  const auto losses = [&](Range chosen) {
    Chunk rows;
    for (int i = chosen.begin; i < chosen.end(); ++i) rows.AddExample(ExampleAt(examples, i), 0, 1, 0);
    Batch batch;
    batch.Add(nullptr, rows);
    return executor.Evaluate(batch);
  };
  std::vector<float> alone;
  for (int i = 0; i < 4; ++i) std::ranges::copy(losses({i, 1}), std::back_inserter(alone));
  EXPECT_LT(RelativeError(losses({0, 4}), alone), rounding() / 10);
}

TEST_P(Training, AJobThatDoesNotFitFailsAlone) {
  Rig rig(*device_, "llama", "nf4", 48, 1'500'000);
  const TrainingJob& huge = rig.Add(rig.MakeJob(R"({"name": "huge", "train": {"steps": 1}})", {2000}));
  const TrainingJob& small = rig.Add(rig.MakeJob(R"({"name": "small", "train": {"steps": 2}})", {8}));
  rig.Train(small);
  EXPECT_THAT(huge.failure().value_or(""), HasSubstr("a pass of 1999 tokens needs"));
  EXPECT_TRUE(small.finished());
  EXPECT_THROW(rig.Add(rig.MakeJob(R"({"name": "wide", "method": {"rank": 999}, "train": {"steps": 1}})")),
               OutOfMemory);
}

TEST_P(Training, PagingTheOptimizerToFitInMemoryChangesNoBit) {
  Rig roomy(*device_, "llama", "nf4");
  const SyntheticJob made =
      roomy.MakeJob(R"({"name": "wide", "method": {"rank": 64}, "train": {"steps": 3}})", {6});
  const size_t needed =
      roomy.model.bytes() + JobStateBytes(made.job, roomy.base.spec(), device_->compute_type());
  const Checkpoint resident = roomy.Complete(made);
  for (const size_t cap :
       {needed - 1, needed + 1}) {  // Short when the job comes, or only when its pass does.
    Rig tight(*device_, "llama", "nf4", 48, cap);
    TrainingJob& job = tight.Add(made);
    EXPECT_EQ(job.optimizer().paged(), cap < needed);
    tight.Train(job);
    EXPECT_TRUE(job.optimizer().paged());
    EXPECT_LE(tight.trainer.used_bytes(), cap);
    EXPECT_EQ(job.Save().weights, resident.weights);
  }

  const SyntheticJob late =
      roomy.MakeJob(R"({"name": "late", "method": {"rank": 64}, "train": {"steps": 1}})", {6});
  Rig shared(*device_, "llama", "nf4", 48, needed + (needed - roomy.model.bytes()) / 3);
  TrainingJob& first = shared.Add(made);
  shared.Train(first, 1);
  EXPECT_FALSE(first.optimizer().paged());
  shared.Complete(late);
  shared.Train(first);
  EXPECT_TRUE(first.optimizer().paged());
  EXPECT_LT(RelativeError(first.Save().second_moments, resident.second_moments), rounding());
}

TEST_P(Training, ANeighbourFullOfNaNsSpoilsNothing) {
  Rig rig(*device_, "qwen3", "nf4");
  const SyntheticJob made = rig.MakeJob(R"({"name": "calm", "train": {"steps": 2}})", {9, 20});
  const Checkpoint alone = rig.Complete(made);
  Checkpoint poisoned = alone;
  std::ranges::fill(poisoned.weights, NAN);
  const TrainingJob& before = rig.Add(rig.MakeJob(R"({"name": "a", "train": {"steps": 1}})", {7}), &poisoned);
  rig.Add(rig.MakeJob(R"({"name": "z", "train": {"steps": 1}})", {7}), &poisoned);
  EXPECT_LT(RelativeError(rig.Complete(made).first_moments, alone.first_moments), rounding());
  EXPECT_THAT(before.failure().value_or(""), HasSubstr("diverged at step 1"));
}

TEST_P(Training, TheSelfTestPassesAndCatchesAnOpThatDoesNothing) {
  EXPECT_NO_THROW(TestDevice(*device_));

  struct Faulty final : ForwardingDevice {
    using ForwardingDevice::ForwardingDevice;
    void Run(const ops::Op& op) override {
      if (ops::NameOf(op) != skipped) ForwardingDevice::Run(op);
    }
    std::string_view skipped;
  } faulty(*device_);
  for (const char* op : {"Rotary", "AttentionBackward", "AdamW"}) {
    faulty.skipped = op;
    EXPECT_THAT(Refusal<DeviceFailure>([&] { TestDevice(faulty); }), HasSubstr("failed its self-test")) << op;
  }
}

TEST_P(Training, TheDecodingCacheGivesWhatReadingEverythingAgainGives) {
  for (const char* family : {"gpt2", "qwen2"}) {
    Rig rig(*device_, family, "nf4");
    Executor executor(rig.device, rig.model);
    const std::vector<std::vector<int32_t>> prompts = {{5, 6, 7, 8, 9, 10, 11}, {200}};
    const std::vector<Continuation> cached =
        Generate(executor, std::array{Request{prompts[0]}, Request{prompts[1]}}, {6});
    for (size_t i = 0; i < prompts.size(); ++i) {
      ASSERT_EQ(cached[i].ids.size(), 6);
      std::vector<int32_t> ids = prompts[i];
      for (const int32_t id : cached[i].ids) {
        EXPECT_EQ(Generate(executor, std::array{Request{ids}}, {1})[0].ids[0], id);
        ids.push_back(id);
      }
    }
  }
}

TEST_P(Training, NoTokenIsChosenFromLogitsThatAreNotFinite) {
  FrozenModel model(
      *device_, ParseModelSpec(NamedShape("tiny")), "none",
      [](const std::string&, int64_t, std::span<float> values) { std::ranges::fill(values, NAN); });
  Executor executor(*device_, model);
  const std::vector<int32_t> prompt = {5, 6};
  EXPECT_THAT(
      Refusal<Error>([&] { Generate(executor, std::array{Request{prompt}, Request{prompt}}, {.beams = 2}); }),
      HasSubstr("logits are not finite"));
}

GRAFT_ON_EVERY_DEVICE(Training);

}  // namespace
}  // namespace graft
