#include "engine/methods/weight_difference.h"

#include "common/ranking.h"
#include "engine/methods/registry.h"

namespace graft {

WeightDifference::WeightDifference(Layout& layout, v1::MethodSpec& spec, float rate, float restarted_rate) {
  int most_outputs = 0;
  int64_t largest = 0;
  ForEachLinear(ResolveTargets(layout, spec), [&](int linear, std::span<const Target> targets) {
    LinearChanges& changes = layout.linear(linear);
    if (!changes.differences.empty())
      throw InputError("two of the methods would both replace the weights of {}", targets[0].module);
    const LinearSpec& shape = layout.model.linears[linear];
    const Slot* under = std::exchange(
        changes.weights, layout.Declare("", shape.outputs(), shape.inputs, {.role = Role::kDerivedWeights}));
    for (const Target& target : targets) {
      const Slot* difference =
          layout.Declare(target.name + ".weight_change", target.outputs.count, target.inputs,
                         {.rate = rate, .restarted_rate = restarted_rate, .sparse = true});
      pieces_.push_back({target, under, changes.weights, difference});
      if (!layout.frozen()) changes.differences.emplace_back(target.outputs, difference);
      if (difference->size() > largest)
        std::tie(largest, most_outputs) = std::pair(difference->size(), difference->rows);
    }
  });
  scratch_ =
      layout.Declare("", most_outputs, static_cast<int>(largest / most_outputs), {.role = Role::kDerived});
}

double WeightDifference::ResolveSparsity(v1::MethodSpec& spec) {
  spec.set_sparsity(FractionOption("sparsity", spec.has_sparsity(), spec.sparsity(), 0.99));
  return spec.sparsity();
}

FrozenMatrix WeightDifference::WeightsUnder(const Upkeep& upkeep, const Piece& piece) {
  return piece.under == nullptr ? upkeep.model.linear(piece.linear).weight
                                : upkeep.adapter.AsFrozen(*piece.under);
}

// For the outputs that are not targets.
void WeightDifference::Prepare(const Upkeep& upkeep) const {
  for (const Piece& piece : pieces_)
    upkeep.device.Run(ops::Decode{WeightsUnder(upkeep, piece), upkeep.adapter.Rounded(*piece.weights).value});
}

Matrix WeightDifference::Under(const Upkeep& upkeep, const Piece& piece) const {
  const Matrix under =
      Matrix::Dense(upkeep.Values(scratch_).data, Type::kFloat32, piece.outputs.count, piece.inputs);
  upkeep.device.Run(ops::Decode{WeightsUnder(upkeep, piece).Rows(piece.outputs), under});
  return under;
}

Matrix WeightDifference::Changed(const Upkeep& upkeep, const Piece& piece) const {
  const Matrix sum = Under(upkeep, piece);
  WeightDifference::Compose(upkeep, piece, sum, sum);
  return sum;
}

void WeightDifference::Compose(const Upkeep& upkeep, const Piece& piece, const Matrix& under,
                               const Matrix& to) const {
  upkeep.device.Run(ops::Affine{.x = upkeep.Values(piece.difference), .addend = under, .y = to});
}

void WeightDifference::Derive(const Upkeep& upkeep) const {
  for (const Piece& piece : pieces_)
    Compose(upkeep, piece, Under(upkeep, piece),
            upkeep.adapter.Rounded(*piece.weights).value.Rows(piece.outputs));
}

void WeightDifference::DeclareMasks(Layout& layout, float initial) {
  for (Piece& piece : pieces_)
    piece.mask = layout.Declare(piece.name + ".mask", piece.outputs.count, piece.inputs,
                                {.role = Role::kFixed, .initial = initial, .sparse = true});
}

void WeightDifference::KeepHighest(const Upkeep& upkeep, std::span<const Piece> pieces,
                                   std::vector<float> scores, double sparsity) {
  const auto dropped = static_cast<int64_t>(std::ceil(sparsity * static_cast<double>(scores.size())));
  auto [least, ties_kept] = CutAt(scores, std::min(dropped, std::ssize(scores) - 1));
  for (float& score : scores) {
    const uint32_t order = OrderOf(score);
    score = static_cast<float>(order > least);
    if (order == least && ties_kept-- > 0) score = 1;
  }

  std::span<const float> masks = scores;
  for (const Piece& piece : pieces) {
    upkeep.adapter.Upload(*piece.mask, masks.first(piece.mask->size()));
    masks = masks.subspan(piece.mask->size());
  }
}

void WeightDifference::KeepLargestDifferences(const Upkeep& upkeep, double sparsity) const {
  std::vector<float> sizes;
  for (const Piece& piece : pieces_)
    std::ranges::transform(upkeep.adapter.Download(*piece.difference), std::back_inserter(sizes),
                           [](float value) { return std::abs(value); });
  KeepHighest(upkeep, pieces_, std::move(sizes), sparsity);
}

void WeightDifference::Mask(const Upkeep& upkeep, const Piece& piece, const Matrix& matrix) {
  upkeep.device.Run(ops::Affine{.x = matrix, .factor = upkeep.Values(piece.mask), .y = matrix});
}

}  // namespace graft
