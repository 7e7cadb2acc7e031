// DoRA (Liu et al., 2024): each row of LoRA's W + s·B·A is scaled to a learned magnitude. As in the paper and
// in PEFT, no gradient flows through the rows' norms.

#include "engine/methods/lora.h"
#include "engine/methods/registry.h"

namespace graft {
namespace {

class Dora final : public Lora {
 public:
  Dora(Layout& layout, v1::MethodSpec& spec) : Lora(layout, spec, ResolveModules(layout, spec)) {
    int widest = 0;
    ForEachLinear(targets_, [&](int linear, std::span<const Target> own) {
      Rescaling& rescaling = layout.linear(linear).outputs.emplace_back();
      for (const Target& target : own) {
        const int outputs = target.outputs.count;
        const Slot* magnitudes = layout.DeclareBias(target.name + ".lora_magnitude_vector", outputs);
        const auto derived = [&](const Slot* trains) {
          return layout.Declare("", 1, outputs, {.role = Role::kDerived, .trains = trains});
        };
        rows_.push_back({magnitudes, derived(nullptr), derived(nullptr), derived(magnitudes)});
        rescaling.push_back({.columns = target.outputs, .factor = rows_.back().factors, .keeps_bias = true});
        widest = std::max({widest, outputs, target.inputs});
      }
    });
    scratch_ = layout.Declare("", std::max(kBandRows, spec.rank()), widest, {.role = Role::kDerived});
    gram_ = layout.Declare("", spec.rank(), spec.rank(), {.role = Role::kDerivedWeights});
  }

  void Prepare(const Upkeep& upkeep) const override {
    for (size_t i = 0; i < targets_.size(); ++i) {
      const FrozenMatrix weights = WeightsOf(upkeep, i);
      std::vector<float> squares;
      for (int first = 0; first < weights.rows; first += kBandRows) {
        const Matrix band = Scratch(upkeep, std::min(kBandRows, weights.rows - first), weights.columns);
        upkeep.device.Run(ops::Decode{weights.Rows({first, band.rows}), band});
        const std::vector<float> values = upkeep.device.DownloadFloats(band);
        for (auto row = values.begin(); row != values.end(); row += band.columns)
          squares.push_back(std::transform_reduce(row, row + band.columns, row, 0.0F));
      }
      upkeep.adapter.Upload(*rows_[i].squares, squares);
    }
  }

  void Initialize(const Upkeep& upkeep) const override {
    for (const RowSlots& rows : rows_) {
      std::vector<float> norms = upkeep.adapter.Download(*rows.squares);
      for (float& norm : norms) norm = std::sqrt(norm);
      upkeep.adapter.Upload(*rows.magnitudes, norms);
    }
  }

  // ‖w + s·b·A‖² = ‖w‖² + b·2s·(A·wᵀ + s/2·A·Aᵀ·bᵀ), which never forms the whole changed matrix.
  void Derive(const Upkeep& upkeep) const override {
    const Matrix gram = upkeep.adapter.Rounded(*gram_).value;
    const auto multiply = [&](const ops::Product& product) {
      upkeep.device.Run(ops::Products{std::span(&product, 1)});
    };
    for (size_t i = 0; i < targets_.size(); ++i) {
      const RowSlots& rows = rows_[i];
      const Matrix down = upkeep.adapter.Rounded(*parts_[i].down).value;
      const Matrix up = upkeep.adapter.Rounded(*parts_[i].up).value;
      const Matrix cross = Scratch(upkeep, down.rows, up.rows);
      const Range ranks{0, down.rows};
      upkeep.device.Run(ops::FrozenProduct{
          .x = down, .weight = WeightsOf(upkeep, i), .chunks = std::span(&ranks, 1), .y = cross});
      multiply({.a = down, .b = down, .c = gram, .transpose_b = true, .scale = scale_ / 2});
      multiply({.a = gram, .b = up, .c = cross, .transpose_b = true, .accumulate = true});
      upkeep.device.Run(ops::Affine{.x = cross, .scale = 2 * scale_, .y = cross});
      const Matrix inverses = upkeep.Values(rows.inverse_norms);
      upkeep.device.Run(
          ops::InverseNorms{upkeep.Values(rows.squares).Row<float>(0), up, cross, inverses.Row<float>(0)});
      upkeep.device.Run(ops::Affine{
          .x = upkeep.Values(rows.magnitudes), .factor = inverses, .y = upkeep.Values(rows.factors)});
    }
  }

  void PullBack(const Upkeep& upkeep) const override {
    for (const RowSlots& rows : rows_) {
      const Matrix gradient = upkeep.Gradient(rows.magnitudes);
      upkeep.device.Run(
          ops::Affine{.x = gradient, .factor = upkeep.Values(rows.inverse_norms), .y = gradient});
    }
  }

  std::optional<Foreign> Export(const Exporting& exporting) const override {
    Foreign foreign = Lora::Export(exporting).value();
    foreign.config["use_dora"] = true;
    for (size_t i = 0; i < targets_.size(); ++i)
      foreign.tensors.push_back(exporting.Flat(
          "base_model.model." + targets_[i].module + ".lora_magnitude_vector", rows_[i].magnitudes));
    return foreign;
  }

 private:
  static constexpr int kBandRows = 64;

  // Each has one number for each of a target's outputs.
  struct RowSlots {
    const Slot *magnitudes, *squares, *inverse_norms, *factors;
  };

  FrozenMatrix WeightsOf(const Upkeep& upkeep, size_t target) const {
    return upkeep.model.linear(targets_[target].linear).weight.Rows(targets_[target].outputs);
  }
  Matrix Scratch(const Upkeep& upkeep, int rows, int columns) const {
    return Matrix::Dense(upkeep.Values(scratch_).data, Type::kFloat32, rows, columns);
  }

  std::vector<RowSlots> rows_;
  const Slot *scratch_, *gram_;
};

}  // namespace

void AddDora(Layout& layout, v1::MethodSpec& spec) { layout.Add<Dora>(spec); }

}  // namespace graft
