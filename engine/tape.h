#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/pass.h"

namespace graft {

// A value in a pass, usually with one row for each token.
struct Var {
  Tensor value;
  // Null if no adapter lies below, which is where the backward pass stops. Kept apart from the value, so that
  // a step can hold on to one and let go of the other.
  std::shared_ptr<Tensor> gradient;
};

// Runs coarse ops at once, and remembers how to run them backward. Models and methods are written against it
// as forward code, once for every device. sites.h and adapter_ops.h have more ops.
class Tape {
 public:
  enum class Mode {
    kInference,
    kKeep,       // Training, with every activation kept for the backward pass.
    kRecompute,  // Training, with only each block's input kept.
  };

  Tape(const Pass& pass, Mode mode) : pass_(pass), mode_(mode), recording_(mode != Mode::kInference) {}

  const Pass& pass() const { return pass_; }
  const Batch& batch() const { return pass_.batch; }
  bool training() const { return mode_ != Mode::kInference; }
  void Run(const ops::Op& op) const { pass_.device.Run(op); }

  Var Lookup(const Matrix& table, std::span<const int32_t> rows);
  // Some of x's rows, each at most once. A negative one gives zeros.
  Var Select(const Var& x, std::vector<int32_t> rows);
  Var Add(const Var& a, const Var& b);
  Var Norm(const Var& x, const ops::NormWeights& weights);
  Var Activate(const Var& x, ops::Activation activation);

  // Views of `pieces`, which tile x's rows in order.
  std::vector<Var> Split(const Var& x, const std::vector<Range>& pieces);
  // One under another, or side by side.
  Var Join(const std::vector<Var>& pieces, bool side_by_side = false);

  // Runs `block`, and under Mode::kRecompute runs it again during the backward pass.
  Var Block(const Var& input, const std::function<Var(const Var&)>& block);

  // Runs `steps` on a tape for another batch. They may use this one's Vars, and run backward in their turn.
  Var Within(const std::shared_ptr<const Batch>& batch, const std::function<Var(Tape&)>& steps);

  // Takes the gradient of the last Var, which the caller has set, down to the adapters.
  void Backward();

  // For ops: returns `value` as a Var. If it needs a gradient and gets one, `backward` is called with that.
  Var Record(Tensor value, bool needs_gradient, std::function<void(const Tensor&)> backward);
  // Adds to a Var's gradient, if it has one. `gradient` is kept, and never written to.
  void Accumulate(const std::shared_ptr<Tensor>& sum, const Tensor& gradient);

 private:
  using Step = std::function<void()>;

  Pass pass_;
  Mode mode_;
  bool recording_;
  std::vector<Step> steps_;
};

}  // namespace graft
