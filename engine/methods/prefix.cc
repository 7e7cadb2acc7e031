// Prefix tuning (Li and Liang, 2021): learned keys and values in every layer. As the paper advises, they
// start as those of real tokens. With mlp_width they are that start, fixed, plus an MLP of small embeddings.
// MAM (He et al., 2022) is a prefix beside a parallel adapter.

#include "engine/executor.h"
#include "engine/methods/bottleneck.h"
#include "engine/methods/virtual_tokens.h"

namespace graft {
namespace {

class Prefix final : public Method {
 public:
  // PEFT counts the prefix among the positions. The adapters library, which has MAM, does not.
  Prefix(Layout& layout, v1::MethodSpec& spec, bool in_mam)
      : start_(layout.model, spec, 20), in_mam_(in_mam) {
    const ModelSpec& model = layout.model;
    const int inner = WholeOption("mlp_width", spec.has_mlp_width(), spec.mlp_width(), 0, 0, 1 << 14);
    // The table's own numbers take large steps, and an MLP's the usual ones.
    const auto rate = static_cast<float>((inner > 0 ? kMlpRate : KindNamed("prefix").learning_rate) /
                                         KindOf(spec).learning_rate);
    if (inner > 0) {
      embeddings_ = layout.Declare("prefix.embeddings", start_.count, model.width,
                                   {.spread = 1.7F, .rate = rate, .decays = false});
      hidden_ = layout.Declare("prefix.hidden.weight", inner, model.width,
                               {.spread = 1 / std::sqrt(static_cast<float>(model.width)), .rate = rate});
    }
    for (const LayerSpec& layer : model.layers) {
      const int columns = 2 * layer.shape.key_width();
      tables_.push_back(
          layout.Declare(layer.module + ".prefix", start_.count, columns,
                         {.role = inner > 0 ? Role::kFixed : Role::kTrained, .rate = rate, .decays = false}));
      if (inner > 0)
        outputs_.push_back(
            layout.Declare(layer.module + ".prefix_output.weight", columns, inner, {.rate = rate}));
    }
    layout.AddVirtualTokens(this, start_.count);
    layout.framing().virtual_positions = !in_mam;
  }

  // The bare base reads the tokens, with the tables as its cache.
  void Initialize(const Upkeep& upkeep) const override {
    DecodingCache cache;
    for (const Slot* table : tables_) cache.push_back(upkeep.adapter.Rounded(*table).value);
    Chunk chunk({.causal = upkeep.model.spec().causal});
    chunk.AddSequence(start_.Draw(upkeep.seed), 0, 0, 0);
    chunk.target_rows = {0};
    Batch batch;
    batch.cache = &cache;
    batch.Add(nullptr, chunk);
    Executor(upkeep.device, upkeep.model).Logits(batch);
    for (size_t layer = 0; layer < tables_.size(); ++layer)
      upkeep.device.Run(ops::Affine{.x = cache[layer], .y = upkeep.Values(tables_[layer])});
  }

  Var KeysAndValues(Tape& tape, const Adapter& adapter, int layer) const override {
    Var table = Read(tape, adapter.Exact(*tables_[layer]));
    if (outputs_.empty()) return table;
    const Var inner = Project(tape, Read(tape, adapter.Exact(*embeddings_)), adapter.Rounded(*hidden_));
    return tape.Add(
        table, Project(tape, tape.Activate(inner, {ops::Curve::kTanh}), adapter.Rounded(*outputs_[layer])));
  }

  std::optional<Foreign> Export(const Exporting& exporting) const override {
    const ModelSpec& model = exporting.model;
    const ops::AttentionShape& shape = model.layers[0].shape;
    std::vector<float> values = Folded(exporting);
    const int64_t size = std::ssize(values);
    if (in_mam_) {
      if (shape.key_width() != model.width)
        return std::nullopt;  // That library gives a prefix a key for every head.
      const std::string root = model.embedding.substr(0, model.embedding.find('.'));
      return Foreign{
          Foreign::Library::kAdapters,
          {{"architecture", "prefix_tuning"},
           {"flat", true},
           {"prefix_length", start_.count},
           {"dropout", 0.0}},
          {{fmt::format("{}.prefix_tuning.prefix_tunings.{}.self_prefix.control_trans", root, exporting.name),
            {size},
            std::move(values)}}};
    }
    if (model.family == "openai-gpt" || !model.causal)
      return std::nullopt;  // transformers gives these no cache.
    return Foreign{Foreign::Library::kPeft,
                   {{"peft_type", "PREFIX_TUNING"},
                    {"num_virtual_tokens", start_.count},
                    {"token_dim", shape.key_width()},
                    {"num_attention_heads", shape.key_heads},
                    {"num_layers", tables_.size()},
                    {"num_transformer_submodules", 1}},
                   {{"prompt_embeddings", {start_.count, size / start_.count}, std::move(values)}}};
  }

 private:
  static constexpr double kMlpRate = 5e-4;

  // x·Wᵀ for one row.
  static std::vector<float> Times(std::span<const float> x, const std::vector<float>& weights) {
    std::vector<float> y;
    for (auto row = weights.begin(); row != weights.end(); row += std::ssize(x))
      y.push_back(std::transform_reduce(x.begin(), x.end(), row, 0.0F));
    return y;
  }

  // [token, layer, keys then values], with the MLP's part added.
  std::vector<float> Folded(const Exporting& exporting) const {
    const int64_t columns = tables_[0]->columns;
    std::vector<std::vector<float>> inner;
    for (int token = 0; !outputs_.empty() && token < start_.count; ++token) {
      const std::vector<float> embeddings = exporting.values(embeddings_);
      inner.push_back(Times(std::span(embeddings).subspan(token * hidden_->columns, hidden_->columns),
                            exporting.values(hidden_)));
      for (float& value : inner.back()) value = std::tanh(value);
    }
    std::vector<float> folded(tables_[0]->size() * tables_.size());
    for (size_t layer = 0; layer < tables_.size(); ++layer) {
      const std::vector<float> table = exporting.values(tables_[layer]);
      const std::vector<float> output =
          outputs_.empty() ? std::vector<float>() : exporting.values(outputs_[layer]);
      for (int token = 0; token < start_.count; ++token) {
        const std::vector<float> added =
            outputs_.empty() ? std::vector<float>(columns) : Times(inner[token], output);
        std::transform(added.begin(), added.end(), &table[token * columns],
                       &folded[(token * tables_.size() + layer) * columns], std::plus());
      }
    }
    return folded;
  }

  StartingTokens start_;
  bool in_mam_;
  std::vector<const Slot*> tables_, outputs_;
  const Slot* embeddings_ = nullptr;
  const Slot* hidden_ = nullptr;
};

}  // namespace

void AddPrefix(Layout& layout, v1::MethodSpec& spec) { layout.Add<Prefix>(spec, false); }

void AddMam(Layout& layout, v1::MethodSpec& spec) {
  layout.Add<Prefix>(spec, true);
  layout.Add<Bottleneck>(spec, "parallel");
}

}  // namespace graft
