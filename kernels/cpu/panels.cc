#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/panels.cc"
#include <hwy/foreach_target.h>

#include <cstring>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

// As many sums as the registers hold.
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int TileRows(int vectors) { return vectors == kTileVectors ? 6 : 8; }

template <typename T>
constexpr int kPerWord = 4 / sizeof(T);

template <typename T>
HWY_INLINE Words ReadWords(const T* from, int count) {
  const hn::Repartition<hwy::UnsignedFromSize<sizeof(T)>, hn::ScalableTag<float>> elements;
  return hn::BitCast(kWords, count >= kLanes * kPerWord<T> ? LoadFirst(elements, from, Whole())
                                                           : LoadFirst(elements, from, count));
}

HWY_INLINE void Transpose(std::array<Words, kLanes>& square) {
#pragma GCC unroll 4
  for (int span = 1; span < kLanes; span *= 2) {
    std::array<Words, kLanes> parted;
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(kWords, square[2 * i + 1], square[2 * i]);
      parted[kLanes / 2 + i] = hn::ConcatOdd(kWords, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = parted[i];
  }
}

template <typename T>
void PackTransposed(Matrix b, Panel to) {
  for (int column = 0; column < b.rows; column += kLanes) {
    for (int depth = 0; depth < b.columns; depth += kLanes * kPerWord<T>) {
      std::array<Words, kLanes> square;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] = column + i < b.rows ? ReadWords(b.Row<T>(column + i) + depth, b.columns - depth)
                                        : hn::Zero(kWords);
      }
      Transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (depth + i * kPerWord<T> < b.columns)
          hn::StoreU(square[i], kWords, to.From(depth / kPerWord<T> + i, column).words);
      }
    }
  }
}

template <typename T>
void PackPlain(Matrix b, Panel to) {
  constexpr int kRowsAhead = 16;  // They are short and far apart, so the processor does not see them coming.
  for (int row = 0; row < b.rows; row += kPerWord<T>) {
    uint32_t* words = to.From(row / kPerWord<T>, 0).words;
    ForEachVector(b.columns, [&](int i, auto lanes) {
      const auto bits = [&](int at) {
        __builtin_prefetch(b.Row<T>(at + kRowsAhead) + i);
        return hn::BitCast(kWords, Read(b.Row<T>(at) + i, lanes));
      };
      Words word = bits(row);
      if (kPerWord<T> == 2)
        word = hn::Or(hn::ShiftRight<16>(word), row + 1 < b.rows ? bits(row + 1) : hn::Zero(kWords));
      hn::StoreU(word, kWords, words + i);
    });
  }
}

template <typename T>
HWY_INLINE Floats AddProducts(Words a, Words b, Floats sum) {
  const auto floats = [](Words bits) { return hn::BitCast(kFloats, bits); };
  if constexpr (kPerWord<T> == 1) return hn::MulAdd(floats(a), floats(b), sum);
#if GRAFT_NATIVE_BFLOAT16
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  const Words high = hn::Set(kWords, 0xffff0000);
  return hn::MulAdd(floats(hn::ShiftLeft<16>(a)), floats(hn::ShiftLeft<16>(b)),
                    hn::MulAdd(floats(hn::And(a, high)), floats(hn::And(b, high)), sum));
#endif
}

// The sums of some rows and vectors of a result. All its loops must unroll, or they leave the registers.
template <typename T, int kRows, int kVectors>
class Tile {
 public:
  static void Compute(const SumOfProducts& sum, int row, int column) {
    Tile tile;
    const int last_lanes = std::min(kLanes, sum.c.columns - column - (kVectors - 1) * kLanes);
    const Matrix addend = sum.addend;
    if (!addend) {
      tile.ForEach([](Floats& value, int, int) { value = Splat(0); });
    } else if (addend.type == Type::kFloat32) {
      tile.Load(addend.Row<float>(row) + column, addend.stride, last_lanes);
    } else {
      tile.Load(addend.Row<BFloat16>(row) + column, addend.stride, last_lanes);
    }
    for (const Term& term : sum.terms) tile.Add(term, row, column);
    if (sum.scale != 1) tile.ForEach([&](Floats& value, int, int) { value = value * Splat(sum.scale); });
    if (sum.c.type == Type::kFloat32) {
      tile.Store(sum.c.Row<float>(row) + column, sum.c.stride, last_lanes);
    } else {
      tile.Store(sum.c.Row<BFloat16>(row) + column, sum.c.stride, last_lanes);
    }
  }

 private:
  static constexpr int kLastColumn = (kVectors - 1) * kLanes;

  HWY_INLINE HWY_FLATTEN void ForEach(auto visit) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) visit(sums_[i], i / kVectors, i % kVectors * kLanes);
  }

  HWY_INLINE void Load(const auto* from, int64_t stride, int last_lanes) {
    ForEach([&](Floats& value, int row, int column) {
      const auto* at = from + row * stride + column;
      value = column < kLastColumn || last_lanes == kLanes ? Read(at) : Read(at, last_lanes);
    });
  }

  HWY_INLINE void Store(auto* to, int64_t stride, int last_lanes) {
    ForEach([&](Floats value, int row, int column) {
      auto* at = to + row * stride + column;
      column < kLastColumn || last_lanes == kLanes ? Write(value, at) : Write(value, at, last_lanes);
    });
  }

  HWY_INLINE void Add(const Term& term, int row, int column) {
    const Factor a = term.a;
    const std::byte* left = a.data + row * a.row_bytes;
    const uint32_t* right = term.b.words + column;
    for (int steps = term.depth / kPerWord<T>; steps > 0; --steps) {
      Step<uint32_t>(left, a.row_bytes, right);
      left += a.step_bytes;
      right += term.b.stride;
    }
    if (term.depth % kPerWord<T> != 0) Step<uint16_t>(left, a.row_bytes, right);
  }

  template <typename Word>
  HWY_INLINE void Step(const std::byte* left, int64_t row_bytes, const uint32_t* right) {
    ForEach([&](Floats& value, int row, int column) {
      Word word;
      std::memcpy(&word, left + row * row_bytes, sizeof word);
      value = AddProducts<T>(hn::Set(kWords, word), hn::LoadU(kWords, right + column), value);
    });
  }

  std::array<Floats, size_t{kRows} * kVectors> sums_;
};

template <typename T, int kVectors>
void ComputeStrip(const SumOfProducts& sum, int column) {
  constexpr int kRows = TileRows(kVectors);
  constexpr auto kTiles = []<int... kFewer>(std::integer_sequence<int, kFewer...>) {
    return std::array{&Tile<T, kFewer + 1, kVectors>::Compute...};
  }(std::make_integer_sequence<int, kRows>());
  for (int row = 0, rows = 0; row < sum.c.rows; row += rows) {
    // The last two tiles share their rows evenly, since a very low one would wait for its own sums.
    const int left = sum.c.rows - row;
    rows = left >= 2 * kRows ? kRows : left / DivideUp(left, kRows);
    kTiles[rows - 1](sum, row, column);
  }
}

}  // namespace

void PackPanel(const Matrix& b, bool transposed, Panel to) {
  WithType(b.type, [&]<typename T>(T) { transposed ? PackTransposed<T>(b, to) : PackPlain<T>(b, to); });
}

void ComputeSum(const SumOfProducts& sum) {
  WithType(sum.factors, [&]<typename T>(T) {
    constexpr auto kStrips = []<int... kFewer>(std::integer_sequence<int, kFewer...>) {
      return std::array{&ComputeStrip<T, kFewer + 1>...};
    }(std::make_integer_sequence<int, kTileVectors>());
    for (int column = 0; column < sum.c.columns; column += kTileVectors * kLanes)
      kStrips[std::min(kTileVectors, DivideUp(sum.c.columns - column, kLanes)) - 1](sum, column);
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(PackPanel);
void Pack(const Matrix& b, bool transposed, Panel to) { HWY_DYNAMIC_DISPATCH(PackPanel)(b, transposed, to); }

HWY_EXPORT(ComputeSum);
void Compute(const SumOfProducts& sum) { HWY_DYNAMIC_DISPATCH(ComputeSum)(sum); }

}  // namespace graft::cpu
#endif
