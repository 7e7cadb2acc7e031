// Diff pruning (Guo et al., 2021): W + z∘Δ, with a hard concrete gate z for each weight and a penalty on the
// expected number of open gates. Halfway, the largest changes are kept, and then only they are trained.

#include "engine/methods/registry.h"
#include "engine/methods/weight_difference.h"

namespace graft {
namespace {

class DiffPruning final : public WeightDifference {
 public:
  DiffPruning(Layout& layout, v1::MethodSpec& spec)
      : WeightDifference(layout, spec, 1, SparseRate(ResolveSparsity(spec))), sparsity_(spec.sparsity()) {
    spec.set_penalty(penalty_ = FractionOption("penalty", spec.has_penalty(), spec.penalty(), 1.25e-7));
    DeclareMasks(layout, 1);
    // The paper's: nearly all gates start open, and they learn at a rate of 0.1.
    const Traits gates{.initial = 5,
                       .rate = static_cast<float>(0.1 / KindOf(spec).learning_rate),
                       .decays = false,
                       .sparse = true};
    for (Piece& piece : pieces_)
      piece.scores = layout.Declare(piece.name + ".log_odds", piece.outputs.count, piece.inputs, gates);
  }

  int RestartStep(int steps) const override { return std::max(1, steps / 2); }
  bool scheduled() const override { return true; }

  void PullBack(const Upkeep& upkeep) const override {
    for (const Piece& piece : pieces_) {
      const Matrix gradient = upkeep.Gradient(piece.difference);
      if (Gated(upkeep)) {
        upkeep.device.Run(ops::GateBackward{GateOf(upkeep, piece, {}), static_cast<float>(penalty_), gradient,
                                            upkeep.Gradient(piece.scores)});
      } else {
        Mask(upkeep, piece, gradient);
      }
    }
  }

  void AfterUpdate(const Upkeep& upkeep) const override {
    if (upkeep.step != RestartStep(upkeep.steps)) return;
    for (const Piece& piece : pieces_)
      upkeep.device.Run(GateOf(upkeep, piece, upkeep.Values(piece.difference)));
    KeepLargestDifferences(upkeep, sparsity_);
    for (const Piece& piece : pieces_) {
      Mask(upkeep, piece, upkeep.Values(piece.difference));
      upkeep.device.Run(ops::Affine{.y = upkeep.Values(piece.scores)});
    }
  }

 private:
  bool Gated(const Upkeep& upkeep) const { return upkeep.step < RestartStep(upkeep.steps); }

  // One draw an update, the same on every rank.
  static ops::Gate GateOf(const Upkeep& upkeep, const Piece& piece, const Matrix& to) {
    return {upkeep.Values(piece.difference), upkeep.Values(piece.scores),
            Mix(Mix(upkeep.seed, piece.name), upkeep.step), to};
  }

  void Compose(const Upkeep& upkeep, const Piece& piece, const Matrix& under,
               const Matrix& to) const override {
    if (!Gated(upkeep)) {
      WeightDifference::Compose(upkeep, piece, under, to);
      return;
    }
    const Matrix gated = upkeep.Values(piece.mask);  // It is free until the choice is made.
    upkeep.device.Run(GateOf(upkeep, piece, gated));
    upkeep.device.Run(ops::Affine{.x = gated, .addend = under, .y = to});
  }

  double sparsity_, penalty_;
};

}  // namespace

void AddDiffPruning(Layout& layout, v1::MethodSpec& spec) { layout.Add<DiffPruning>(spec); }

}  // namespace graft
