#pragma once

#include <functional>
#include <vector>

#include "engine/adapter.h"
#include "engine/pass.h"

namespace graft {

// The low-rank terms of all of a batch's jobs at one linear. Each step is one op, however many jobs there
// are.
class LowRankTerms {
 public:
  // Runs products that accumulate into a linear's output, or into its input's gradient. They are in row
  // order.
  using Adder = std::function<void(std::span<const ops::Product>)>;

  // Each job's term number `level`, with x projected down. Without `training` there is no dropout.
  LowRankTerms(const Pass& pass, int linear, size_t level, const Tensor& x, bool training);

  bool empty() const { return terms_.empty(); }
  bool trains() const;

  void Forward(const Matrix& y, const Adder& add) const;
  // Adds to the adapters' gradients and, unless it is absent, to `dx`. Nothing reaches dx before `add` has
  // run.
  void Backward(const Pass& pass, const Matrix& dy, const Matrix& dx, const Adder& add) const;

 private:
  struct Term {
    const Adapter& adapter;
    const LowRankTerm& layout;
    Weight down;  // All its parts'.
    Range rows;
    Matrix input;      // x, after dropout.
    Tensor projected;  // scale·input·Aᵀ
  };

  ops::Dropout Dropout(const Pass& pass, const Matrix& from, const Matrix& to, bool accumulate) const;

  int site_;
  Tensor x_, dropped_;
  std::vector<Term> terms_;
  std::vector<ops::DropoutRange> dropout_;
};

}  // namespace graft
