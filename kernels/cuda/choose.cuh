#pragma once

#include "kernels/cuda/packs.cuh"

// A warp takes one row, and lane n holds the numbers of candidate n.
namespace graft::cuda {

static_assert(ops::Choose::kCandidateLimit <= kWarp);

struct CandidateRow {
  GRAFT_DEVICE float OfCandidate(float own, int n) const { return ReduceLanes(lane == n ? own : 0, Plus()); }

  // Every lane makes as many visits, for the shuffles' sake. Past the end of the row, packs are zeros.
  template <typename Visit>
  GRAFT_DEVICE void ForEachPack(Visit visit) const {
    for (int first = 0; first < op.query.columns; first += kWarp * kPack) visit(first + lane * kPack);
  }

  GRAFT_DEVICE float Dot(const Matrix& vectors) const {
    float own = 0;
    for (int n = 0; n < op.count(); ++n) {
      float sum = 0;
      ForEachPack([&](int column) {
        const Pack vector = LoadPack(vectors, row, column);
        const Pack candidate = LoadPack(op.Part(op.candidates, n), row, column);
        sum += SumOf(MakePack([&](int i) { return vector[i] * candidate[i]; }));
      });
      sum = ReduceLanes(sum, Plus());
      if (lane == n) own = sum;
    }
    return own;
  }

  GRAFT_DEVICE float Chance() const {
    const float dot = Dot(op.query);
    const float score = lane < op.count() ? dot : -INFINITY;
    const float weight = Exp(score - ReduceLanes(score, Larger()));
    return weight / ReduceLanes(weight, Plus());
  }

  GRAFT_DEVICE void Mix(float own_weight, const Matrix& out) const {
    ForEachPack([&](int column) {
      Pack sum{};
      for (int n = 0; n < op.count(); ++n) {
        const float weight = OfCandidate(own_weight, n);
        const Pack candidate = LoadPack(op.Part(op.candidates, n), row, column);
        sum = MakePack([&](int i) { return sum[i] + weight * candidate[i]; });
      }
      StorePack(sum, out, row, column);
    });
  }

  const ops::Choose& op;
  int row, lane;
};

struct ChooseBody {
  GRAFT_DEVICE void operator()(int row, int lane, bool) const {
    const CandidateRow candidates{op, row, lane};
    candidates.Mix(candidates.Chance(), op.out);
  }

  ops::Choose op;
};

inline void Execute(CudaDevice& device, const ops::Choose& op) {
  LaunchTeams<kWarp>(device, op.out.rows, ChooseBody{op});
}

struct ChooseBackwardBody {
  GRAFT_DEVICE void operator()(int row, int lane, bool) const {
    const CandidateRow candidates{op.forward, row, lane};
    const float own_chance = candidates.Chance();
    const float d_chance = candidates.Dot(op.d_out);
    const float own_d_score = own_chance * (d_chance - ReduceLanes(own_chance * d_chance, Plus()));
    candidates.Mix(own_d_score, op.d_query);
    for (int n = 0; n < op.forward.count(); ++n) {
      const float chance = candidates.OfCandidate(own_chance, n);
      const float d_score = candidates.OfCandidate(own_d_score, n);
      candidates.ForEachPack([&](int column) {
        const Pack query = LoadPack(op.forward.query, row, column);
        const Pack d_out = LoadPack(op.d_out, row, column);
        StorePack(MakePack([&](int i) { return chance * d_out[i] + d_score * query[i]; }),
                  op.forward.Part(op.d_candidates, n), row, column);
      });
    }
  }

  ops::ChooseBackward op;
};

inline void Execute(CudaDevice& device, const ops::ChooseBackward& op) {
  LaunchTeams<kWarp>(device, op.d_out.rows, ChooseBackwardBody{op});
}

}  // namespace graft::cuda
