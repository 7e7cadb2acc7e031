#pragma once

#include "kernels/cuda/norm.cuh"

// What happens to each head before attention. A thread has one pack from each half of a head: the columns
// that are rotated together.
namespace graft::cuda {

using Halves = std::array<Pack, 2>;

template <typename View>
struct HeadPacks {
  GRAFT_DEVICE Halves Load(const View& x) const {
    return {LoadPack(Half(x, 0), row, column), LoadPack(Half(x, 1), row, column)};
  }
  GRAFT_DEVICE Halves Load(const float* vector) const {
    return {LoadVector<View>(vector, half, column), LoadVector<View>(vector + half, half, column)};
  }
  GRAFT_DEVICE void Store(const Halves& halves, const View& y) const {
    StorePack(halves[0], Half(y, 0), row, column);
    StorePack(halves[1], Half(y, 1), row, column);
  }
  GRAFT_DEVICE View Half(const View& x, int which) const {
    return ColumnsOf(x, {(2 * head + which) * half, half});
  }

  int row, head, column, half;
};

struct Turning {
  Turning(CudaDevice& device, const Matrix& table, std::span<const int32_t> of_rows, bool backward)
      : angles(table), positions(device.Stage(of_rows)), sign(backward ? -1 : 1) {}

  bool whole() const {
    return half() % kPack == 0 && IsAligned(angles.Row<float>(0)) && IsAligned(angles.Row<float>(1));
  }
  constexpr int half() const { return angles.columns / 2; }

  template <typename View>
  GRAFT_DEVICE Halves operator()(const Halves& x, const HeadPacks<View>& place) const {
    const Halves turn = place.Load(angles.Row<float>(positions[place.row]));
    return {MakePack([&](int i) { return x[0][i] * turn[0][i] - x[1][i] * turn[1][i] * sign; }),
            MakePack([&](int i) { return x[1][i] * turn[0][i] + x[0][i] * turn[1][i] * sign; })};
  }

  Matrix angles;
  const int32_t* positions;
  float sign;
};

template <typename View>
struct RotaryBody {
  GRAFT_DEVICE void operator()(int index, int column) const {
    const HeadPacks<View> place{index / heads, index % heads, column, turning.half()};
    place.Store(turning(place.Load(x), place), x);
  }

  View x;
  int heads;
  Turning turning;
};

inline void Execute(CudaDevice& device, const ops::Rotary& op) {
  const Turning turning(device, op.angles, op.positions, op.backward);
  const int heads = op.x.columns / op.angles.columns;
  WithViews(
      turning.whole(),
      [&]<typename View>(const View& x) {
        LaunchPacks(device, x.rows * heads, turning.half(), RotaryBody<View>{x, heads, turning});
      },
      op.x);
}

// A team takes one head. Backward, y is the gradient, and the values' heads are left out.
template <typename View, int kLanes, bool kBackward>
struct NormAndRotateBody {
  GRAFT_DEVICE void operator()(int index, int lane, bool exists) const {
    const bool reaches = lane * kPack < turning.half();  // Other lanes repeat the first, and add nothing.
    const HeadPacks<View> place{index / heads, index % heads, reaches ? lane * kPack : 0, turning.half()};
    const auto mean = [&](const Halves& a, const Halves& b) {
      return ReduceLanes<kLanes>(reaches ? Dot(a[0], b[0]) + Dot(a[1], b[1]) : 0, Plus()) /
             static_cast<float>(query.width);
    };
    const auto each = [](auto value) {
      return Halves{MakePack([&](int i) { return value(0, i); }),
                    MakePack([&](int i) { return value(1, i); })};
    };
    const bool is_query = place.head < query_heads;
    const Halves given = place.Load(x);
    const Halves scale = place.Load(is_query ? query.scale : key.scale);
    const Halves d_scaled = kBackward ? turning(place.Load(y), place) : Halves{};
    const float inverse = 1 / sqrtf(mean(given, given) + (is_query ? query.epsilon : key.epsilon));
    Halves result = given;
    if constexpr (kBackward) {
      const Halves d_unit = each([&](int h, int i) { return d_scaled[h][i] * scale[h][i]; });
      const float along = mean(d_unit, given) * inverse * inverse;
      result = each([&](int h, int i) { return (d_unit[h][i] - along * given[h][i]) * inverse; });
    } else if (place.head < normed_heads) {
      result = turning(each([&](int h, int i) { return given[h][i] * inverse * scale[h][i]; }), place);
    }
    if (exists && reaches) place.Store(result, y);
  }

  View x, y;
  int query_heads, normed_heads, heads;
  ops::NormWeights query, key;
  Turning turning;
};

template <bool kBackward>
void LaunchNormAndRotate(CudaDevice& device, const ops::NormAndRotate& op) {
  const Turning turning(device, op.angles, op.positions, kBackward);
  const int normed = op.shape.heads + op.shape.key_heads;
  const int heads = normed + (kBackward ? 0 : op.shape.key_heads);
  WithViews(
      turning.whole() && IsWhole(op.query) && IsWhole(op.key),
      [&]<typename View>(const View& x, const View& y) {
        const auto launch = [&]<int kLanes>() {
          LaunchTeams<kLanes>(device, x.rows * heads,
                              NormAndRotateBody<View, kLanes, kBackward>{x, y, op.shape.heads, normed, heads,
                                                                         op.query, op.key, turning});
        };
        static_assert(kCudaRowLimits.head_size == 2 * 16 * kPack);
        turning.half() <= 8 * kPack ? launch.template operator()<8>() : launch.template operator()<16>();
      },
      op.x, op.y);
}

inline void Execute(CudaDevice& device, const ops::NormAndRotate& op) {
  op.backward ? LaunchNormAndRotate<true>(device, op) : LaunchNormAndRotate<false>(device, op);
}

}  // namespace graft::cuda
