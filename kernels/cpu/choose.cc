// Each row's attention over its own candidates.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/choose.cc"
#include <hwy/foreach_target.h>

#include <cmath>
#include <numeric>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

using Weights = std::array<float, ops::Choose::kCandidateLimit>;

template <typename T>
struct Candidates {
  Candidates(const ops::Choose& op, int row)
      : start(op.candidates.Row<T>(row)),
        count(op.count()),
        width(op.query.columns),
        chances(Dots(op.query.Row<T>(row))) {
    const float largest = *std::max_element(chances.begin(), chances.begin() + count);
    float sum = 0;
    for (int n = 0; n < count; ++n) sum += chances[n] = std::exp(chances[n] - largest);
    for (float& chance : chances) chance /= sum;
  }

  Weights Dots(const T* vector) const {
    Weights dots{};
    for (int n = 0; n < count; ++n) {
      Floats sum = Splat(0);
      ForEachVector(width, [&](int i, auto lanes) {
        sum = hn::MulAdd(Read(vector + i, lanes), Read(start + n * width + i, lanes), sum);
      });
      dots[n] = Total(sum);
    }
    return dots;
  }

  void Mix(const Weights& weights, T* out) const {
    ForEachVector(width, [&](int i, auto lanes) {
      Floats sum = Splat(0);
      for (int n = 0; n < count; ++n)
        sum = hn::MulAdd(Splat(weights[n]), Read(start + n * width + i, lanes), sum);
      Write(sum, out + i, lanes);
    });
  }

  const T* start;
  int count, width;
  Weights chances;
};

}  // namespace

void Choose(const ops::Choose& op) {
  ForEachRow(op.out, [&]<typename T>(T, int row) {
    const Candidates<T> candidates(op, row);
    candidates.Mix(candidates.chances, op.out.Row<T>(row));
  });
}

void ChooseBackward(const ops::ChooseBackward& op) {
  ForEachRow(op.d_out, [&]<typename T>(T, int row) {
    const Candidates<T> candidates(op.forward, row);
    const Weights& chances = candidates.chances;
    const T* query = op.forward.query.Row<T>(row);
    const T* d_out = op.d_out.Row<T>(row);
    Weights d_scores = candidates.Dots(d_out);
    const float mean = std::inner_product(chances.begin(), chances.end(), d_scores.begin(), 0.0F);
    for (int n = 0; n < candidates.count; ++n) {
      d_scores[n] = chances[n] * (d_scores[n] - mean);
      T* d_candidate = op.forward.Part(op.d_candidates, n).Row<T>(row);
      ForEachVector(candidates.width, [&](int i, auto lanes) {
        Write(hn::MulAdd(Splat(chances[n]), Read(d_out + i, lanes),
                         Splat(d_scores[n]) * Read(query + i, lanes)),
              d_candidate + i, lanes);
      });
    }
    candidates.Mix(d_scores, op.d_query.Row<T>(row));
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Choose);
void Execute(const ops::Choose& op) { HWY_DYNAMIC_DISPATCH(Choose)(op); }

HWY_EXPORT(ChooseBackward);
void Execute(const ops::ChooseBackward& op) { HWY_DYNAMIC_DISPATCH(ChooseBackward)(op); }

}  // namespace graft::cpu
#endif
