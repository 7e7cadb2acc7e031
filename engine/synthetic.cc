#include "engine/synthetic.h"

#include <algorithm>

#include "common/json.h"
#include "datasets/shards.h"
#include "engine/schedule.h"

namespace graft {
namespace {

struct LlamaShape {
  const char* name;
  const char* family;
  int width, inner, layers, heads, key_heads, head_size, vocabulary;
  bool tied;
};

constexpr std::array kLlamaShapes = {
    LlamaShape{"tiny", "qwen3", 64, 128, 2, 2, 1, 32, 250, false},
    LlamaShape{"smollm2-135m", "llama", 576, 1536, 30, 9, 3, 64, 49152, true},
    LlamaShape{"qwen3-0.6b", "qwen3", 1024, 3072, 28, 16, 8, 128, 151936, true},
    LlamaShape{"qwen3-1.7b", "qwen3", 2048, 6144, 28, 16, 8, 128, 151936, true},
    LlamaShape{"qwen3-8b", "qwen3", 4096, 12288, 36, 32, 8, 128, 151936, false},
    LlamaShape{"llama3-8b", "llama", 4096, 14336, 32, 32, 8, 128, 128256, false},
};

}  // namespace

std::string NamedShape(const std::string& name) {
  if (name == "gpt2") return R"({"model_type": "gpt2"})";
  for (const LlamaShape& shape : kLlamaShapes) {
    if (name != shape.name) continue;
    return Dump({{"model_type", shape.family},
                 {"hidden_size", shape.width},
                 {"intermediate_size", shape.inner},
                 {"num_hidden_layers", shape.layers},
                 {"num_attention_heads", shape.heads},
                 {"num_key_value_heads", shape.key_heads},
                 {"head_dim", shape.head_size},
                 {"vocab_size", shape.vocabulary},
                 {"dtype", "bfloat16"},
                 {"tie_word_embeddings", shape.tied},
                 {"max_position_embeddings", 32768}});
  }
  return "";
}

std::vector<std::string> ShapeNames() {
  std::vector<std::string> names = {"gpt2"};
  for (const LlamaShape& shape : kLlamaShapes) names.emplace_back(shape.name);
  return names;
}

WeightReader RandomWeights() {
  // Billions of weights are copied from a pool, whose prime size keeps rows from repeating.
  constexpr size_t kPoolSize = 1'000'003;
  auto pool = std::make_shared<std::vector<float>>(kPoolSize);
  for (size_t i = 0; i < kPoolSize; ++i) (*pool)[i] = 0.05F * (Uniform(Mix(1, i)) - Uniform(Mix(2, i)));
  return [pool](const std::string& name, int64_t first, std::span<float> values) {
    size_t at = (Mix(0, name) % kPoolSize + first) % kPoolSize;
    for (size_t done = 0; done < values.size(); at = 0) {
      const size_t count = std::min(values.size() - done, kPoolSize - at);
      std::copy_n(&(*pool)[at], count, &values[done]);
      done += count;
    }
    const bool is_norm = name.contains("norm") || name.contains("ln_");
    if (is_norm && name.ends_with(".weight")) std::ranges::for_each(values, [](float& value) { value += 1; });
  };
}

SyntheticJob MakeSyntheticJob(v1::JobSpec spec, const ModelSpec& model, const std::vector<int>& lengths,
                              std::span<const v1::Reference> references) {
  SyntheticJob made;
  made.job.set_id(spec.name());
  *made.job.mutable_spec() = std::move(spec);
  made.job.mutable_references()->Assign(references.begin(), references.end());
  v1::TrainSpec& train = *made.job.mutable_spec()->mutable_train();
  if (!train.has_batch_size()) train.set_batch_size(static_cast<int>(lengths.size()));
  ResolveTrainSpec(train, AdapterSpec(made.job, model).default_learning_rate);

  v1::Examples examples;
  uint64_t key = Mix(0, made.job.id());
  for (const int length : lengths) {
    std::vector<int32_t> ids(length);
    for (int32_t& id : ids) id = static_cast<int32_t>((key = Mix(key, 0)) % model.vocabulary);
    Append(ids, 0, examples);
  }
  made.data.train = TrainingShard(examples, train, 0, train.steps());
  made.job.set_steps(train.steps());
  return made;
}

}  // namespace graft
