#pragma once

#include "engine/methods/targets.h"

namespace graft {

// What the methods that change the weights themselves share: a trained difference Δ for each target. After
// each update the job's own weights are derived from it, and its rows are multiplied by those instead of the
// frozen ones. Their gradient is summed where Δ's belongs, so a method that uses more than W + Δ must pull it
// back.
class WeightDifference : public Method {
 public:
  WeightDifference(Layout& layout, v1::MethodSpec& spec, float rate = 1, float restarted_rate = 1);

  void Prepare(const Upkeep& upkeep) const override;
  void Derive(const Upkeep& upkeep) const override;

 protected:
  struct Piece : Target {
    const Slot* under;    // The weights of an adapter underneath. Null for the base's.
    const Slot* weights;  // Of the whole linear.
    const Slot* difference;
    const Slot* mask = nullptr;  // Ones and zeros. These two are for the method to declare.
    const Slot* scores = nullptr;
  };

  // So that an update of a few weights is as long as one of them all. At the dense rate they barely learn.
  static float SparseRate(double sparsity) { return static_cast<float>(1 / std::sqrt(1 - sparsity)); }
  // Fills in the share of the weights that stay as they are.
  static double ResolveSparsity(v1::MethodSpec& spec);

  // Writes the piece's weights. `under` is float32, and may be overwritten.
  virtual void Compose(const Upkeep& upkeep, const Piece& piece, const Matrix& under, const Matrix& to) const;

  // Scratch memory, with the piece's weights before this method.
  Matrix Under(const Upkeep& upkeep, const Piece& piece) const;
  // The same with Δ added.
  Matrix Changed(const Upkeep& upkeep, const Piece& piece) const;

  void DeclareMasks(Layout& layout, float initial);
  // Sets the masks of `pieces` to keep those of their weights that have the highest scores, which lie end to
  // end.
  static void KeepHighest(const Upkeep& upkeep, std::span<const Piece> pieces, std::vector<float> scores,
                          double sparsity);
  // The same for all pieces at once, by the size of Δ.
  void KeepLargestDifferences(const Upkeep& upkeep, double sparsity) const;
  // Multiplies a matrix of the piece's shape by its mask.
  static void Mask(const Upkeep& upkeep, const Piece& piece, const Matrix& matrix);

  std::vector<Piece> pieces_;

 private:
  static FrozenMatrix WeightsUnder(const Upkeep& upkeep, const Piece& piece);

  const Slot* scratch_;
};

}  // namespace graft
