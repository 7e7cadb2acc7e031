// The engine against values that transformers and PEFT computed in float32 (tests/fixtures/make_fixtures.py).

#include "common/json.h"
#include "datasets/shards.h"
#include "tests/devices.h"
#include "tests/engine/rig.h"
#include "tests/support.h"

namespace graft {
namespace {

// The job that the script trained, and what came of it.
class Recorded {
 public:
  Recorded(const Rig& rig, const std::string& family)
      : made(rig.MakeJob(
            R"({"name": "recorded", "method": {"rank": 3, "alpha": 5}, "train": {"steps": 10, "batch_size": 3,
          "learning_rate": 0.01, "weight_decay": 0.1, "schedule": "cosine", "warmup_steps": 2, "label_smoothing": 0.1,
          "max_grad_norm": 0.5, "shuffle": false}})")),
        spec_(made.job, rig.base.spec()) {
    values_.Add(Fixture(family) / "expected.safetensors");
    const Json recorded = Json::parse(ReadFile(Fixture(family) / "expected.json"));
    for (const Json& example : recorded["examples"])
      Append(example["ids"].get<std::vector<int32_t>>(), example["prompt"], examples);
    made.data.train = TrainingShard(examples, made.job.spec().train(), 0, 10);
    start.parameters = spec_.Stored();
    start.weights = Weights("initial");
  }

  std::vector<float> Values(const std::string& name) const {
    const Shape& shape = *values_.FindShape(name);
    std::vector<float> values(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    values_.Read(name, 0, values);
    return values;
  }

  // They are stored end to end, by name.
  std::vector<float> Weights(const std::string& name) const {
    Checkpoint stored{.parameters = spec_.Stored(), .weights = Values(name)};
    std::ranges::sort(stored.parameters, {}, &Parameter::name);
    int64_t offset = 0;
    for (Parameter& parameter : stored.parameters)
      parameter.offset = std::exchange(offset, offset + parameter.size());
    std::vector<float> ordered;
    for (const Parameter& parameter : spec_.Stored())
      std::ranges::copy(ValuesOf(parameter, parameter.name, stored, stored.weights),
                        std::back_inserter(ordered));
    return ordered;
  }

  SyntheticJob made;
  v1::Examples examples;
  Checkpoint start;

 private:
  AdapterSpec spec_;
  Safetensors values_;
};

class Agreement : public DeviceTest {
 protected:
  void ForEachFamily(const std::function<void(Rig&, const Recorded&)>& check) {
    for (const std::string& family : Families()) {
      SCOPED_TRACE(family);
      Rig rig(*device_, family, "none");
      check(rig, Recorded(rig, family));
    }
  }
};

TEST_P(Agreement, LogitsMatchTransformersAtLatePositions) {
  ForEachFamily([&](Rig& rig, const Recorded& recorded) {
    const Example example = ExampleAt(recorded.examples, 0);
    Chunk rows({.causal = rig.base.spec().causal});
    rows.AddSegment(example.ids, {.keys = {0, example.length()}});
    for (int back = 4; back > 0; --back) rows.target_rows.push_back(example.length() - back);
    const auto centered = [width = rig.base.spec().vocabulary](std::vector<float> logits) {
      for (auto row = logits.begin(); row != logits.end(); row += width) {
        const float mean = std::accumulate(row, row + width, 0.0F) / static_cast<float>(width);
        std::for_each(row, row + width, [=](float& logit) { logit -= mean; });
      }
      return logits;
    };
    Batch batch;
    batch.Add(&rig.Add(recorded.made, &recorded.start).adapter(), rows);
    EXPECT_LT(
        RelativeError(centered(rig.device.DownloadFloats(Executor(rig.device, rig.model).Logits(batch))),
                      centered(recorded.Values("logits"))),
        exact() ? 1e-5 : 0.03);
  });
}

TEST_P(Agreement, EveryTensorsGradientMatchesPeft) {
  ForEachFamily([&](Rig& rig, const Recorded& recorded) {
    int supervised = 0;
    for (int i = 0; i < 3; ++i) supervised += ExampleAt(recorded.examples, i).supervised_tokens();
    Chunk rows({.causal = rig.base.spec().causal});
    for (int i = 0; i < 3; ++i)
      rows.AddExample(ExampleAt(recorded.examples, i), 0, 1 / static_cast<float>(supervised), 0.1F);
    const Adapter& adapter = rig.Add(recorded.made, &recorded.start).adapter();
    Batch batch;
    batch.Add(&adapter, rows);
    Executor(rig.device, rig.model).Train(batch);

    const std::vector<float> actual =
        device_->DownloadFloats(adapter.gradients(), adapter.spec().trained_size());
    const std::vector<float> expected = recorded.Weights("gradients");
    for (const Parameter& parameter : adapter.spec().Stored()) {
      EXPECT_LT(RelativeError(parameter.In(actual), parameter.In(expected)), exact() ? 1e-4 : 0.08)
          << parameter.name;
    }
  });
}

TEST_P(Agreement, TenUpdatesMatchPeft) {
  ForEachFamily([&](Rig& rig, const Recorded& recorded) {
    if (!rig.base.spec().causal) return;  // Its task draws its own targets.
    const Checkpoint result = rig.Complete(recorded.made, &recorded.start);
    std::vector<float> losses;
    std::vector<float> norms;
    for (const UpdateMetrics& update : result.metrics) {
      losses.push_back(static_cast<float>(update.loss));
      norms.push_back(static_cast<float>(update.gradient_norm));
    }
    EXPECT_LT(RelativeError(losses, recorded.Values("losses")), exact() ? 1e-5 : 0.005);
    EXPECT_LT(RelativeError(norms, recorded.Values("norms")), exact() ? 1e-4 : 0.03);

    const auto change = [&](std::vector<float> weights) {
      std::ranges::transform(weights, recorded.start.weights, weights.begin(), std::minus());
      return weights;
    };
    EXPECT_LT(RelativeError(change(result.weights), change(recorded.Weights("final"))), exact() ? 1e-3 : 0.1);
  });
}

TEST_P(Agreement, ABaseSavedInNf4KeepsTheWeightsThatBitsandbytesDecodes) {
  const Rig rig(*device_, "saved-in-nf4", "nf4");
  Safetensors expected;
  expected.Add(Fixture("saved-in-nf4") / "expected.safetensors");
  const LayerSpec& layer = rig.base.spec().layers[0];
  for (const auto& [name, index] :
       {std::pair("o_proj", layer.attention.out), std::pair("down_proj", layer.mlp.out)}) {
    const FrozenMatrix& weight = rig.model.linear(index).weight;
    std::vector<float> values(static_cast<size_t>(weight.rows) * weight.columns);
    const Buffer decoded = device_->AllocateCopy<float>(values);
    device_->Run(
        ops::Decode{weight, Matrix::Dense(decoded.get(), Type::kFloat32, weight.rows, weight.columns)});
    expected.Read(name, 0, values);
    EXPECT_EQ(weight.quantized(), index == layer.attention.out);
    EXPECT_LT(RelativeError(device_->DownloadFloats(decoded.get(), values.size()), values),
              weight.quantized() || exact() ? 1e-6 : 3e-3);
  }
}

GRAFT_ON_EVERY_DEVICE(Agreement);

}  // namespace
}  // namespace graft
