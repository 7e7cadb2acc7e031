#pragma once

#include <vector>

#include "kernels/cuda/packs.cuh"

namespace graft::cuda {

struct CopyBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    StorePack(LoadPack(from, row, column), to, row, column);
  }

  Matrix from, to;
};

inline void Execute(CudaDevice& device, const ops::Copy& op) {
  LaunchPacks(device, op.to.rows, op.to.columns, CopyBody{op.from, op.to});
}

template <typename View>
struct AddBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const Pack first = LoadPack(a, row, column);
    const Pack second = LoadPack(b, row, column);
    StorePack(MakePack([&](int i) { return first[i] + second[i]; }), sum, row, column);
  }

  View a, b, sum;
};

inline void Execute(CudaDevice& device, const ops::Add& op) {
  WithViews(
      true,
      [&]<typename View>(const View& a, const View& b, const View& sum) {
        LaunchPacks(device, sum.rows, sum.columns, AddBody<View>{a, b, sum});
      },
      op.a, op.b, op.sum);
}

struct GatherBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    StorePack(rows[row] < 0 ? Pack{} : LoadPack(from, rows[row], column), to, row, column);
  }

  Matrix from, to;
  const int32_t* rows;
};

inline void Execute(CudaDevice& device, const ops::Gather& op) {
  LaunchPacks(device, op.to.rows, op.to.columns, GatherBody{op.from, op.to, device.Stage(op.rows)});
}

struct DropoutBody {
  struct Row {
    uint64_t key;
    int index;
    float rate;
  };

  GRAFT_DEVICE void operator()(int entry, int column) const {
    const Row row = rows[entry];
    const Pack in = LoadPack(x, row.index, column);
    const Pack old = accumulate ? LoadPack(y, row.index, column) : Pack{};
    StorePack(MakePack([&](int i) {
                return old[i] + in[i] * ops::DropoutFactor(row.key, site, column + i, row.rate);
              }),
              y, row.index, column);
  }

  Matrix x, y;
  const Row* rows;
  int site;
  bool accumulate;
};

inline void Execute(CudaDevice& device, const ops::Dropout& op) {
  std::vector<DropoutBody::Row> rows;
  for (const ops::DropoutRange& range : op.ranges) {
    for (int row = range.rows.begin; row < range.rows.end(); ++row)
      rows.push_back({op.row_keys[row], row, range.rate});
  }
  LaunchPacks(device, static_cast<int>(rows.size()), op.y.columns,
              DropoutBody{op.x, op.y, device.Stage<DropoutBody::Row>(rows), op.site, op.accumulate});
}

}  // namespace graft::cuda
