#include "engine/linear.h"

#include "engine/low_rank.h"

namespace graft {
namespace {

// Neighbours that have the same weights, and so share one product.
struct Stretch {
  FrozenMatrix weight;
  Range rows;
  std::vector<Range> chunks;  // From its first row.
};

std::vector<Stretch> StretchesOf(const Batch& batch, const FrozenMatrix& frozen, int index) {
  std::vector<Stretch> stretches;
  for (const Batch::Member& member : batch.members) {
    const Slot* own = member.adapter == nullptr ? nullptr : member.adapter->spec().linears[index].weights;
    const FrozenMatrix weight = own == nullptr ? frozen : member.adapter->AsFrozen(*own);
    if (stretches.empty() || stretches.back().weight.data != weight.data)
      stretches.push_back({weight, {member.rows.begin, 0}, {}});
    stretches.back().chunks.push_back({stretches.back().rows.count, member.rows.count});
    stretches.back().rows.count += member.rows.count;
  }
  return stretches;
}

// Runs `frozen` with each stretch's weights, and the additions as part of it.
LowRankTerms::Adder Along(const Pass& pass, std::span<const Stretch> stretches,
                          const ops::FrozenProduct& frozen) {
  return [&pass, stretches, frozen](std::span<const ops::Product> additions) {
    for (const Stretch& stretch : stretches) {
      ops::FrozenProduct op = frozen;
      op.x = frozen.x.Rows(stretch.rows);
      op.y = frozen.y.Rows(stretch.rows);
      op.weight = stretch.weight;
      op.chunks = stretch.chunks;
      const auto later = std::ranges::find_if(
          additions, [&](const ops::Product& each) { return each.c.data >= op.y.Address(op.y.rows); });
      op.additions = {additions.begin(), later};
      additions = {later, additions.end()};
      pass.device.Run(op);
    }
  };
}

LowRankTerms::Adder Alone(const Pass& pass) {
  return [&pass](std::span<const ops::Product> additions) {
    if (!additions.empty()) pass.device.Run(ops::Products{additions});
  };
}

// The gradient of the outputs' weights, from some rows.
struct WeightGradient {
  Range rows, outputs;
  Matrix sum;
};

std::vector<WeightGradient> WeightGradientsOf(const Batch& batch, int index) {
  std::vector<WeightGradient> gradients;
  for (const Batch::Member& member : batch.members) {
    if (member.adapter == nullptr) continue;
    for (const auto& [outputs, slot] : member.adapter->spec().linears[index].differences)
      gradients.push_back({member.rows, outputs, member.adapter->Exact(*slot).gradient});
  }
  return gradients;
}

}  // namespace

Var Multiply(Tape& tape, const Var& x, const FrozenLinear& linear, int index) {
  const Pass& pass = tape.pass();
  const Tensor y = pass.New(x.value.rows, linear.weight.rows);
  const std::vector<Stretch> stretches =
      StretchesOf(pass.batch, linear.dequantized.value_or(linear.weight), index);
  std::vector<LowRankTerms> levels;
  do {
    levels.emplace_back(pass, index, levels.size(), x.value, tape.training());
  } while (!levels.back().empty());
  for (const LowRankTerms& terms : levels) {
    terms.Forward(y, &terms == levels.data()
                         ? Along(pass, stretches, {.x = x.value, .bias = linear.bias, .y = y})
                         : Alone(pass));
  }
  const std::vector<WeightGradient> dense = WeightGradientsOf(pass.batch, index);

  const bool trains = !dense.empty() || std::ranges::any_of(levels, &LowRankTerms::trains);
  return tape.Record(
      y, x.gradient || trains,
      [=, &tape, sum = x.gradient, input = dense.empty() ? Tensor() : x.value](const Tensor& dy) {
        const Tensor dx = sum ? tape.pass().New(dy.rows, stretches[0].weight.columns) : Tensor();
        for (const LowRankTerms& terms : levels) {
          terms.Backward(tape.pass(), dy, dx,
                         &terms == levels.data()
                             ? Along(tape.pass(), stretches, {.x = dy, .backward = true, .y = dx})
                             : Alone(tape.pass()));
        }
        std::vector<ops::Product> products;
        products.reserve(dense.size());
        for (const WeightGradient& each : dense) {
          products.push_back({.a = dy.Rows(each.rows).Columns(each.outputs),
                              .b = input.Rows(each.rows),
                              .c = each.sum,
                              .transpose_a = true,
                              .accumulate = true});
        }
        if (!products.empty()) tape.Run(ops::Products{products});
        tape.Accumulate(sum, dx);
      });
}

}  // namespace graft
