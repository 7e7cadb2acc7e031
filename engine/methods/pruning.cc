// Fine-tuning while pruning: the weights are mask∘(W + Δ). Each matrix keeps its largest weights (Han et al.,
// 2015), or those that training moves away from zero (Sanh et al., 2020). Sparsity rises in rounds over the
// first two thirds of the updates, on the cubic curve of Zhu and Gupta (2017).

#include "engine/methods/registry.h"
#include "engine/methods/weight_difference.h"

namespace graft {
namespace {

class Pruning final : public WeightDifference {
 public:
  Pruning(Layout& layout, v1::MethodSpec& spec) : WeightDifference(layout, spec) {
    spec.set_sparsity(sparsity_ = FractionOption("sparsity", spec.has_sparsity(), spec.sparsity(), 0.5));
    spec.set_rounds(rounds_ = WholeOption("rounds", spec.has_rounds(), spec.rounds(), 20, 1, 1 << 30));
    DeclareMasks(layout, 1);
    if (spec.type() != "movement_pruning") return;
    const Traits scores{
        .rate = static_cast<float>(0.01 / KindOf(spec).learning_rate), .decays = false, .sparse = true};
    for (Piece& piece : pieces_)
      piece.scores = layout.Declare(piece.name + ".scores", piece.outputs.count, piece.inputs, scores);
  }

  bool scheduled() const override { return true; }

  // Scores start as the weights' sizes over their mean, which movement outweighs in a long run. From zero,
  // the first rounds of a short run would prune at random, and the model would not recover.
  void Initialize(const Upkeep& upkeep) const override {
    for (const Piece& piece : pieces_) {
      if (piece.scores == nullptr) continue;
      std::vector<float> sizes = SizesOf(upkeep, piece);
      const double mean =
          std::accumulate(sizes.begin(), sizes.end(), 1e-30) / static_cast<double>(sizes.size());
      for (float& size : sizes) size = static_cast<float>(size / mean);
      upkeep.adapter.Upload(*piece.scores, sizes);
    }
  }

  // A score's gradient passes straight through the choice of the mask.
  void PullBack(const Upkeep& upkeep) const override {
    for (const Piece& piece : pieces_) {
      const Matrix gradient = upkeep.Gradient(piece.difference);
      if (piece.scores != nullptr && RoundsDone(upkeep.step, upkeep.steps) < rounds_)
        upkeep.device.Run(
            ops::Affine{.x = gradient, .factor = Changed(upkeep, piece), .y = upkeep.Gradient(piece.scores)});
      Mask(upkeep, piece, gradient);
    }
  }

  void AfterUpdate(const Upkeep& upkeep) const override {
    const int64_t done = RoundsDone(upkeep.step, upkeep.steps);
    const double sparsity = sparsity_ * (1 - std::pow(1 - static_cast<double>(done) / rounds_, 3));
    for (const Piece& piece : pieces_) {
      if (done > RoundsDone(upkeep.step - 1, upkeep.steps))
        KeepHighest(upkeep, std::span(&piece, 1), ScoresOf(upkeep, piece), sparsity);
      if (upkeep.step < upkeep.steps) continue;
      Mask(upkeep, piece, upkeep.Values(piece.difference));
      if (piece.scores != nullptr) upkeep.device.Run(ops::Affine{.y = upkeep.Values(piece.scores)});
    }
  }

 private:
  int64_t RoundsDone(int64_t step, int64_t steps) const {
    return std::min<int64_t>(rounds_, step * rounds_ / std::max<int64_t>(1, 2 * steps / 3));
  }

  std::vector<float> ScoresOf(const Upkeep& upkeep, const Piece& piece) const {
    return piece.scores != nullptr ? upkeep.adapter.Download(*piece.scores) : SizesOf(upkeep, piece);
  }

  std::vector<float> SizesOf(const Upkeep& upkeep, const Piece& piece) const {
    const Matrix weights = Changed(upkeep, piece);
    Mask(upkeep, piece, weights);
    std::vector<float> sizes = upkeep.device.DownloadFloats(weights.data, piece.mask->size());
    for (float& size : sizes) size = std::abs(size);
    return sizes;
  }

  void Compose(const Upkeep& upkeep, const Piece& piece, const Matrix& under,
               const Matrix& to) const override {
    WeightDifference::Compose(upkeep, piece, under, under);
    upkeep.device.Run(ops::Affine{.x = under, .factor = upkeep.Values(piece.mask), .y = to});
  }

  double sparsity_;
  int rounds_;
};

}  // namespace

void AddPruning(Layout& layout, v1::MethodSpec& spec) { layout.Add<Pruning>(spec); }

}  // namespace graft
