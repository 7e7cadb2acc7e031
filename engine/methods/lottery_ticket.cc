// Lottery ticket sparse fine-tuning (Ansell et al., 2022): train every weight, choose those that moved most,
// rewind, and train only those. With mask_from, another adapter has made the choice.

#include "engine/methods/weight_difference.h"

namespace graft {
namespace {

class LotteryTicket final : public WeightDifference {
 public:
  LotteryTicket(Layout& layout, v1::MethodSpec& spec)
      : WeightDifference(layout, spec,
                         spec.has_mask_from() ? SparseRate(layout.MaskSparsity(spec.mask_from())) : 1,
                         spec.has_mask_from() ? 1 : SparseRate(ResolveSparsity(spec))),
        searches_(!spec.has_mask_from()),
        sparsity_(spec.sparsity()) {
    if (searches_) {
      DeclareMasks(layout, 1);
      return;
    }
    if (spec.has_sparsity())
      throw InputError("method.sparsity cannot be set with mask_from: it is that mask's");
    for (Piece& piece : pieces_)
      piece.mask =
          layout.DeclareCopy(spec.mask_from(), piece.name + ".mask", piece.outputs.count, piece.inputs);
  }

  // The search only has to rank the weights, so it gets the smaller part.
  int RestartStep(int steps) const override { return searches_ ? std::max(1, steps / 3) : 0; }
  bool scheduled() const override { return true; }

  void PullBack(const Upkeep& upkeep) const override {
    if (upkeep.step < RestartStep(upkeep.steps)) return;
    for (const Piece& piece : pieces_) Mask(upkeep, piece, upkeep.Gradient(piece.difference));
  }

  void AfterUpdate(const Upkeep& upkeep) const override {
    if (upkeep.step == RestartStep(upkeep.steps)) {
      KeepLargestDifferences(upkeep, sparsity_);
      for (const Piece& piece : pieces_) upkeep.device.Run(ops::Affine{.y = upkeep.Values(piece.difference)});
    } else if (upkeep.step == 1 && !searches_) {  // init_from may have brought changes outside the mask.
      for (const Piece& piece : pieces_) Mask(upkeep, piece, upkeep.Values(piece.difference));
    }
  }

 private:
  bool searches_;
  double sparsity_;
};

}  // namespace

void AddLotteryTicket(Layout& layout, v1::MethodSpec& spec) { layout.Add<LotteryTicket>(spec); }

}  // namespace graft
