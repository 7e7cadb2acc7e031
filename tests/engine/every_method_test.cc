// What every method must do. method_devices_test.cc compares the devices.

#include "engine/generate.h"
#include "engine/memory_needs.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/engine/method_jobs.h"
#include "tests/support.h"

namespace graft {
namespace {

class EveryMethod : public testing::TestWithParam<std::string> {
 protected:
  // Pre-norm with biases and learned positions, rotary with grouped heads, and a post-norm encoder.
  void ForEachBase(Device& device, const std::function<void(Rig&, const SyntheticJob&)>& check) {
    for (const std::string family : {"gpt2", "qwen3", "bert"}) {
      if (family == "bert" && GetParam() == "gist") continue;
      SCOPED_TRACE(family);
      Rig rig(device, family, "nf4");
      check(rig, MethodJob(rig, GetParam()));
    }
  }

  CpuDevice exact_{1, Type::kFloat32};
  CpuDevice usual_{2, CpuDevice::BestComputeType()};
};

TEST_P(EveryMethod, HasTheGradientsOfFiniteDifferences) {
  ForEachBase(exact_, [&](Rig& rig, SyntheticJob made) {
    if (GetParam() == "diff_pruning")
      made.job.mutable_spec()->mutable_method()->set_penalty(0);  // It is not in the loss.
    const Checkpoint start = ShakenStart(rig, made);
    Adapter adapter(exact_, AdapterSpec::Of(made.job, rig.base.spec()), Adapter::Use::kTraining);
    const Stage stage{0, 6};
    adapter.Load(rig.model, stage, &start);
    Batch batch;
    batch.Add(&adapter, rig.Add(made).round().NextChunks()[0]);
    Executor executor(rig.device, rig.model);
    const auto loss = [&] {
      const std::vector<float> losses = executor.Train(batch);
      return std::accumulate(losses.begin(), losses.end(), 0.0) * batch.targets[0].weight;
    };
    loss();
    const std::vector<float> raw = exact_.DownloadFloats(adapter.gradients(), adapter.spec().trained_size());
    adapter.PullBack(stage);
    const std::vector<float> gradients =
        exact_.DownloadFloats(adapter.gradients(), adapter.spec().trained_size());

    for (const auto& slot : adapter.spec().slots) {
      if (!slot->trained || slot->name.ends_with(".scores")) continue;  // The choice of a mask has no slope.
      // Fusion's penalty is not in the loss either, and a given mask holds back weights that do have a slope.
      const bool adjusted = slot->name.ends_with("value.change") || GetParam() == "reused_mask";
      const std::span<const float> gradient = slot->In(adjusted ? raw : gradients);
      const double norm =
          std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
      // Along the gradient, and at random, which would show a part that it lacks.
      std::vector<double> direction(gradient.size());
      for (size_t i = 0; i < direction.size(); ++i)
        direction[i] =
            gradient[i] / (norm + 1e-12) + (Uniform(Mix(3, i)) - 0.5) * 2 / std::sqrt(direction.size());
      const auto loss_at = [&](double distance) {
        std::vector<float> moved(direction.size());
        for (size_t i = 0; i < moved.size(); ++i)
          moved[i] = static_cast<float>(slot->In(start.weights)[i] + distance * direction[i]);
        adapter.Upload(*slot, moved);
        if (!slot->name.ends_with(".weight"))
          adapter.Derive(stage);  // DoRA's norms pass no gradient to A and B.
        return loss();
      };
      const double slope = std::inner_product(direction.begin(), direction.end(), gradient.begin(), 0.0);
      const auto error_with = [&](double step) {
        return std::abs((loss_at(step) - loss_at(-step)) / (2 * step) - slope);
      };
      // The longer step may cross a corner of ReLU, and the shorter suffers more from rounding.
      EXPECT_LT(std::min(error_with(4e-3), error_with(1e-3)), 0.03 * norm + 1e-4) << slot->name;
      loss_at(0);
    }
  });
}

// In float32, since fusion's gain over these steps is a fifth of bf16's noise.
TEST_P(EveryMethod, LearnsWithItsDefaults) {
  Rig rig(exact_, "gpt2", "nf4");
  SyntheticJob made = MethodJob(rig, GetParam(), R"("steps": 30, "eval_every": 1)");
  made.data.eval = made.data.train;
  const std::vector<UpdateMetrics> metrics = rig.Complete(made).metrics;
  EXPECT_LT(metrics.back().eval_loss, metrics[19].eval_loss);  // By then all pruning is done.
}

TEST_P(EveryMethod, TrainsTheSameAloneAndBesideOtherMethods) {
  ForEachBase(usual_, [&](Rig& rig, const SyntheticJob& made) {
    const Checkpoint alone = rig.Complete(made);
    for (const auto& [name, method] : {std::pair("a", "combined"), std::pair("b", "mam"),
                                       std::pair("y", "full"), std::pair("z", "houlsby")}) {
      SyntheticJob neighbour = MethodJob(rig, method, R"("steps": 99)", name);
      neighbour.job.mutable_spec()->mutable_train()->set_batch_size(1);
      rig.Add(neighbour);
    }
    EXPECT_EQ(rig.Complete(made).weights, alone.weights);
  });
}

TEST_P(EveryMethod, HasTheSameGradientsRecomputedAndStored) {
  ForEachBase(usual_, [&](Rig& rig, const SyntheticJob& made) {
    const Checkpoint start = ShakenStart(rig, made);
    const auto gradients = [&](bool cramped) {
      TrainingJob& job = rig.Add(made, &start);
      Batch batch;
      batch.Add(&job.adapter(), job.round().NextChunks()[0]);
      Executor executor(rig.device, rig.model);
      executor.Train(batch, cramped ? Tape::Mode::kRecompute : Tape::Mode::kKeep);
      return usual_.DownloadFloats(job.adapter().gradients(), job.adapter().spec().trained_size());
    };
    EXPECT_EQ(gradients(true), gradients(false));
  });
}

TEST_P(EveryMethod, ResumesExactlyFromAFileSavedAfterAnyUpdate) {
  const TestFolder folder;
  Rig rig(usual_, "gpt2", "nf4");
  SyntheticJob made = MethodJob(rig, GetParam());
  const TrainingJob& job = rig.Add(made);
  for (int step = 1; step <= 6; ++step) {
    rig.Train(job, step);
    WriteCheckpoint(job.Save(), folder / std::to_string(step));
  }
  const Checkpoint calm = job.Save();
  rig.trainer.Remove(made.job.id());
  made.data.references.clear();
  for (int step = 1; step <= 6; ++step) {
    const Checkpoint start = ReadCheckpoint(folder / std::to_string(step));
    const Checkpoint resumed = rig.Complete(made, &start);
    EXPECT_EQ(resumed.weights, calm.weights) << step;
    EXPECT_EQ(resumed.second_moments, calm.second_moments) << step;
  }
}

TEST_P(EveryMethod, MakesTheSameUpdatesSharded) {
  ForEachBase(exact_, [&](Rig& rig, SyntheticJob made) {
    const Checkpoint start = ShakenStart(rig, made);
    const Checkpoint whole = rig.Complete(made, &start);
    const v1::Examples all = made.data.train.examples();
    std::vector<TrainingJob*> ranks;
    for (int rank = 0; rank < 2; ++rank) {
      made.job.set_id(std::to_string(rank));
      made.data.train = TrainingShard(all, made.job.spec().train(), 0, 6, rank, 2);
      ranks.push_back(&rig.Add(made, &start));
    }
    while (!ranks[0]->finished()) {
      while (!rig.trainer.RunPass().empty()) continue;
      float* first = ranks[0]->adapter().gradients();
      float* second = ranks[1]->adapter().gradients();
      for (size_t i = 0; i < whole.first_moments.size(); ++i) first[i] = second[i] += first[i];
      const Tally tally = {ranks[0]->round().tally()[0] + ranks[1]->round().tally()[0]};
      for (TrainingJob* rank : ranks) {
        rank->Update(tally);
        rank->Conclude();
      }
    }
    const Checkpoint sharded = ranks[0]->Save();
    EXPECT_EQ(sharded.weights, ranks[1]->Save().weights);
    for (size_t i = 0; i < whole.metrics.size(); ++i) {
      EXPECT_NEAR(sharded.metrics[i].loss, whole.metrics[i].loss, 1e-4 * whole.metrics[i].loss);
      EXPECT_NEAR(sharded.metrics[i].gradient_norm, whole.metrics[i].gradient_norm,
                  1e-3 * whole.metrics[i].gradient_norm);
    }
  });
}

TEST_P(EveryMethod, GeneratesWhatTheTrainingPassFindsLikeliest) {
  ForEachBase(exact_, [&](Rig& rig, const SyntheticJob& made) {
    if (!rig.base.spec().causal) return;
    const Checkpoint start = ShakenStart(rig, made);
    Checkpoint trained = rig.Complete(made, &start);
    const Adapter adapter(rig.device, rig.model, trained);
    Executor executor(rig.device, rig.model);
    const std::vector<std::vector<int32_t>> prompts = {{9, 8, 7, 6, 5, 4, 3, 2, 1, 9, 8, 7, 6, 5, 4, 3, 2},
                                                       {200}};
    const std::vector<Continuation> answers =
        Generate(executor, std::array{Request{prompts[0], &adapter}, Request{prompts[1], &adapter}}, {5});
    for (size_t i = 0; i < prompts.size(); ++i) {
      std::vector<int32_t> ids = prompts[i];
      ids.append_range(answers[i].ids);
      v1::Examples examples;
      Append(ids, prompts[i].size(), examples);
      Chunk chunk(adapter.spec().framing);
      chunk.AddExample(ExampleAt(examples, 0), 0, 1, 0);
      Batch batch;
      batch.Add(&adapter, chunk);
      const std::vector<float> logits = executor.device().DownloadFloats(executor.Logits(batch));
      std::vector<int32_t> likeliest;
      for (auto row = logits.begin(); row != logits.end(); row += rig.base.spec().vocabulary)
        likeliest.push_back(
            static_cast<int32_t>(std::max_element(row, row + rig.base.spec().vocabulary) - row));
      EXPECT_EQ(likeliest, answers[i].ids);
      EXPECT_EQ(likeliest.size(), 5);
    }
  });
}

TEST_P(EveryMethod, TrainsInTheMemoryThatWasCountedForIt) {
  Rig roomy(exact_, "qwen3", "nf4", kHostRowLimits.chunk);
  SyntheticJob made = MethodJob(roomy, GetParam());
  made.job.mutable_base()->set_quantization("nf4");
  const v1::MemoryNeeds needs =
      CountMemoryNeeds(made.job, roomy.base.spec(), v1::DEVICE_CLASS_CPU_FLOAT32, 30, 90);
  Rig tight(exact_, "qwen3", "nf4", kHostRowLimits.chunk,
            needs.base_bytes() + needs.state_bytes() + needs.pass_bytes());
  EXPECT_EQ(tight.Complete(made).progress.step(), 6);
}

INSTANTIATE_TEST_SUITE_P(, EveryMethod, testing::ValuesIn(MethodCases()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace graft
