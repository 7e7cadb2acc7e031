#include "engine/tape.h"

namespace graft {

Var Tape::Record(Tensor value, bool needs_gradient, std::function<void(const Tensor&)> backward) {
  Var result{std::move(value), needs_gradient && training() ? std::make_shared<Tensor>() : nullptr};
  if (result.gradient && recording_) {
    steps_.emplace_back([gradient = result.gradient, step = std::move(backward)] {
      if (*gradient) step(std::exchange(*gradient, {}));
    });
  }
  return result;
}

void Tape::Backward() {
  while (!steps_.empty()) {
    const Step step = std::move(steps_.back());  // Dropping it frees what it kept.
    steps_.pop_back();
    step();
  }
}

void Tape::Accumulate(const std::shared_ptr<Tensor>& sum, const Tensor& gradient) {
  if (!sum) return;
  if (!*sum) {
    *sum = gradient;
    return;
  }
  const Tensor total = pass_.NewLike(gradient);  // Not in place: both inputs of an Add share one gradient.
  Run(ops::Add{*sum, gradient, total});
  *sum = total;
}

Var Tape::Lookup(const Matrix& table, std::span<const int32_t> rows) {
  const Tensor found = pass_.New(static_cast<int>(rows.size()), table.columns);
  Run(ops::Gather{table, rows, found});
  return {found, nullptr};
}

Var Tape::Select(const Var& x, std::vector<int32_t> rows) {
  const Tensor found = Lookup(x.value, rows).value;
  return Record(found, x.gradient != nullptr,
                [this, sum = x.gradient, count = x.value.rows, chosen = std::move(rows)](const Tensor& dy) {
                  std::vector<int32_t> places(count, -1);
                  for (int i = 0; i < std::ssize(chosen); ++i) {
                    if (chosen[i] >= 0) places[chosen[i]] = i;
                  }
                  Accumulate(sum, Lookup(dy, places).value);
                });
}

Var Tape::Add(const Var& a, const Var& b) {
  const Tensor sum = pass_.NewLike(a.value);
  Run(ops::Add{a.value, b.value, sum});
  return Record(sum, a.gradient || b.gradient, [this, da = a.gradient, db = b.gradient](const Tensor& d_sum) {
    Accumulate(da, d_sum);
    Accumulate(db, d_sum);
  });
}

Var Tape::Norm(const Var& x, const ops::NormWeights& weights) {
  const Tensor y = pass_.NewLike(x.value);
  Run(ops::Norm{x.value, weights, y});
  return Record(y, x.gradient != nullptr, [this, x, weights](const Tensor& dy) {
    const Tensor dx = pass_.NewLike(dy);
    Run(ops::NormBackward{.x = x.value, .weights = weights, .dy = dy, .addend = *x.gradient, .dx = dx});
    *x.gradient = dx;
  });
}

Var Tape::Activate(const Var& x, ops::Activation activation) {
  const Tensor y = pass_.New(x.value.rows, x.value.columns / (activation.gated ? 2 : 1));
  Run(ops::Activate{activation, x.value, y});
  return Record(y, x.gradient != nullptr, [this, x, activation](const Tensor& dy) {
    const Tensor dx = pass_.NewLike(x.value);
    Run(ops::ActivateBackward{activation, x.value, dy, dx});
    Accumulate(x.gradient, dx);
  });
}

// Even a piece that is the whole has a gradient of its own, so that a job's sums have the same order alone
// and beside others.
std::vector<Var> Tape::Split(const Var& x, const std::vector<Range>& pieces) {
  std::vector<Var> views;
  std::vector<std::shared_ptr<Tensor>> gradients;
  for (const Range& rows : pieces) {
    gradients.push_back(x.gradient ? std::make_shared<Tensor>() : nullptr);
    views.push_back({{x.value.Rows(rows), x.value.memory}, gradients.back()});
  }
  if (!x.gradient || !recording_) return views;
  steps_.emplace_back([this, pieces, gradients, sum = x.gradient, shape = Matrix(x.value)] {
    if (std::ranges::none_of(gradients, [](const auto& gradient) { return bool{*gradient}; })) return;
    const Tensor whole = pieces.size() == 1 ? *gradients[0] : pass_.NewLike(shape);
    for (size_t i = 0; i < pieces.size(); ++i) {
      const Tensor piece = std::exchange(*gradients[i], {});
      if (pieces.size() > 1)
        Run(ops::Affine{.x = piece, .y = whole.Rows(pieces[i])});  // Zeros, if it is absent.
    }
    Accumulate(sum, whole);
  });
  return views;
}

Var Tape::Join(const std::vector<Var>& pieces, bool side_by_side) {
  if (pieces.size() == 1) return pieces[0];
  std::vector<std::pair<Range, std::shared_ptr<Tensor>>> places;
  int end = 0;
  for (const Var& piece : pieces) {
    places.emplace_back(Range{end, side_by_side ? piece.value.columns : piece.value.rows}, piece.gradient);
    end = places.back().first.end();
  }
  const auto part = [side_by_side](const Matrix& all, Range range) {
    return side_by_side ? all.Columns(range) : all.Rows(range);
  };
  const Tensor whole =
      side_by_side ? pass_.New(pieces[0].value.rows, end) : pass_.New(end, pieces[0].value.columns);
  for (size_t i = 0; i < pieces.size(); ++i) Run(ops::Copy{pieces[i].value, part(whole, places[i].first)});
  const bool needs_gradient =
      std::ranges::any_of(pieces, [](const Var& piece) { return piece.gradient != nullptr; });
  return Record(whole, needs_gradient, [this, places, part](const Tensor& d_whole) {
    for (const auto& [range, sum] : places) Accumulate(sum, {part(d_whole, range), d_whole.memory});
  });
}

Var Tape::Within(const std::shared_ptr<const Batch>& batch, const std::function<Var(Tape&)>& steps) {
  const auto inner = std::make_shared<Tape>(Pass{pass_.device, pass_.arena, *batch}, mode_);
  inner->recording_ = recording_;
  if (recording_) steps_.emplace_back([batch, inner] { inner->Backward(); });
  return steps(*inner);
}

Var Tape::Block(const Var& input, const std::function<Var(const Var&)>& block) {
  if (mode_ != Mode::kRecompute) return block(input);
  recording_ = false;
  const Var output = block(input);
  recording_ = true;
  return Record(output.value, output.gradient != nullptr, [this, input, block](const Tensor& d_output) {
    std::vector<Step> earlier = std::exchange(steps_, {});
    *block(input).gradient = d_output;
    Backward();
    steps_ = std::move(earlier);
  });
}

}  // namespace graft
