#pragma once

#include "kernels/cuda/packs.cuh"

// Hard concrete gates. The backward pass draws the same noise again.
namespace graft::cuda {

struct DrawnGates {
  GRAFT_DEVICE DrawnGates(const ops::Gate& op, int row, int column) {
    const Pack log_odds = LoadPack(op.log_odds, row, column);
    GRAFT_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const float noise = op.Noise(row, column + i);
      const float odds_against = Exp(fmaxf(-log_odds[i], -60));
      const float sigmoid = noise / (noise + (1 - noise) * odds_against);
      const float stretched = (2 * sigmoid - 1) * ops::Gate::kStretch;
      value[i] = fminf(fmaxf(stretched, 0), 1);
      slope[i] = value[i] == stretched ? 2 * ops::Gate::kStretch * sigmoid * (1 - sigmoid) : 0;
      open_chance[i] = 1 / (1 + odds_against);
    }
  }

  Pack value, slope, open_chance;
};

struct GateBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const DrawnGates gates(op, row, column);
    const Pack x = LoadPack(op.x, row, column);
    StorePack(MakePack([&](int i) { return gates.value[i] * x[i]; }), op.y, row, column);
  }

  ops::Gate op;
};

inline void Execute(CudaDevice& device, const ops::Gate& op) {
  LaunchPacks(device, op.y.rows, op.y.columns, GateBody{op});
}

struct GateBackwardBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const DrawnGates gates(op.forward, row, column);
    const Pack x = LoadPack(op.forward.x, row, column);
    const Pack dy = LoadPack(op.gradient, row, column);
    StorePack(MakePack([&](int i) {
                return dy[i] * x[i] * gates.slope[i] +
                       op.penalty * gates.open_chance[i] * (1 - gates.open_chance[i]);
              }),
              op.d_log_odds, row, column);
    StorePack(MakePack([&](int i) { return dy[i] * gates.value[i]; }), op.gradient, row, column);
  }

  ops::GateBackward op;
};

inline void Execute(CudaDevice& device, const ops::GateBackward& op) {
  LaunchPacks(device, op.gradient.rows, op.gradient.columns, GateBackwardBody{op});
}

}  // namespace graft::cuda
