#pragma once

#include "kernels/cuda/packs.cuh"

// The ops whose operands may each have either type, or be absent.
namespace graft::cuda {

GRAFT_DEVICE Pack LoadOr(const Matrix& optional, int row, int column, float absent = 0) {
  return optional ? LoadPack(optional, row, column) : MakePack([&](int) { return absent; });
}

// The moves are sorted by destination. The first one's thread makes all that share it, so sums keep their
// order.
struct MoveRowsBody {
  GRAFT_DEVICE void operator()(int index, int column) const {
    const int row = moves[index].to;
    if (index > 0 && moves[index - 1].to == row) return;
    for (; index < count && moves[index].to == row; ++index) {
      const Pack moved = moves[index].from < 0 ? Pack{} : LoadPack(from, moves[index].from, column);
      const Pack old = accumulate ? LoadPack(to, row, column) : Pack{};
      StorePack(MakePack([&](int i) { return moved[i] + old[i]; }), to, row, column);
    }
  }

  Matrix from, to;
  const ops::RowMove* moves;
  int count;
  bool accumulate;
};

inline void Execute(CudaDevice& device, const ops::MoveRows& op) {
  std::vector<ops::RowMove> moves(op.moves.begin(), op.moves.end());
  std::ranges::stable_sort(moves, {}, &ops::RowMove::to);
  const auto count = static_cast<int>(moves.size());
  LaunchPacks(device, count, op.to.columns,
              MoveRowsBody{op.from, op.to, device.Stage<ops::RowMove>(moves), count, op.accumulate});
}

struct AffineBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const Pack x = LoadOr(op.x, row, column);
    const Pack center = LoadOr(op.center, row, column);
    const Pack factor = LoadOr(op.factor, row, column, 1);
    const Pack addend = LoadOr(op.addend, row, column);
    StorePack(
        MakePack([&](int i) { return op.scale * (x[i] - center[i]) * factor[i] + center[i] + addend[i]; }),
        op.y, row, column);
  }

  ops::Affine op;
};

inline void Execute(CudaDevice& device, const ops::Affine& op) {
  LaunchPacks(device, op.y.rows, op.y.columns, AffineBody{op});
}

// Sums each band of rows into one row of `to`.
struct BandSumsBody {
  static constexpr int kRows = 16;

  GRAFT_DEVICE void operator()(int band, int column) const {
    Pack sums = accumulate ? LoadPack(to, band, column) : Pack{};
    for (int row = band * kRows; row < std::min(op.x.rows, (band + 1) * kRows); ++row) {
      const Pack x = LoadPack(op.x, row, column);
      const Pack center = LoadOr(op.center, row, column);
      const Pack factor = LoadOr(op.factor, row, column, 1);
      sums = MakePack([&](int i) { return sums[i] + (x[i] - center[i]) * factor[i]; });
    }
    StorePack(sums, to, band, column);
  }

  ops::ColumnSums op;
  Matrix to;
  bool accumulate;
};

inline void Execute(CudaDevice& device, ops::ColumnSums op) {
  const int stride = RoundUp(op.x.columns, kPack);
  const auto bands = [&] { return DivideUp(op.x.rows, BandSumsBody::kRows); };
  for (auto* memory = device.Scratch<float>(int64_t{2} * bands() * stride); bands() > 1;) {
    const Matrix sums = Matrix::Dense(memory, Type::kFloat32, bands(), stride).Columns({0, op.x.columns});
    LaunchPacks(device, sums.rows, sums.columns, BandSumsBody{op, sums, false});
    memory = sums.Row<float>(sums.rows);
    op = {.x = sums, .sums = op.sums};
  }
  LaunchPacks(device, 1, op.x.columns, BandSumsBody{op, AsRow(op.sums, op.x.columns), true});
}

}  // namespace graft::cuda
