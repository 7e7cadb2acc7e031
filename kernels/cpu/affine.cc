// The ops whose operands may each have either type, or be absent.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/affine.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

// One row of such an operand.
class Operand {
 public:
  Operand(const Matrix& matrix, int row, float absent = 0)
      : floats_(matrix && matrix.type == Type::kFloat32 ? matrix.Row<float>(row) : nullptr),
        halves_(matrix && matrix.type == Type::kBFloat16 ? matrix.Row<BFloat16>(row) : nullptr),
        absent_(absent) {}

  HWY_INLINE Floats At(int i, auto lanes) const {
    if (halves_ != nullptr) return Read(halves_ + i, lanes);
    return floats_ != nullptr ? Read(floats_ + i, lanes) : Splat(absent_);
  }

 private:
  const float* floats_;
  const BFloat16* halves_;
  float absent_;
};

}  // namespace

void MoveRows(const ops::MoveRows& op) {
  WithType(op.to.type, [&]<typename T>(T) {
    for (const ops::RowMove& move : op.moves) {
      const Operand from(move.from < 0 ? Matrix() : op.from, move.from);
      const Operand old(op.accumulate ? op.to : Matrix(), move.to);
      T* to = op.to.Row<T>(move.to);
      ForEachVector(op.to.columns,
                    [&](int i, auto lanes) { Write(from.At(i, lanes) + old.At(i, lanes), to + i, lanes); });
    }
  });
}

void Affine(const ops::Affine& op) {
  ForEachRow(op.y, [&]<typename T>(T, int row) {
    const Operand x(op.x, row);
    const Operand center(op.center, row);
    const Operand factor(op.factor, row, 1);
    const Operand addend(op.addend, row);
    const Floats scale = Splat(op.scale);
    T* y = op.y.Row<T>(row);
    ForEachVector(op.y.columns, [&](int i, auto lanes) {
      const Floats middle = center.At(i, lanes);
      Write(hn::MulAdd(x.At(i, lanes) - middle, factor.At(i, lanes) * scale, middle + addend.At(i, lanes)),
            y + i, lanes);
    });
  });
}

void ColumnSums(const ops::ColumnSums& op) {
  // Bands of rows are summed apart, so that a thread reads the rows that it wrote.
  constexpr int kBandRows = 32;
  const int bands = DivideUp(op.x.rows, kBandRows);
  const int64_t width = RoundUp(op.x.columns, kLanes);
  thread_local Scratch scratch;
  auto* partial = scratch.Get<float>(bands * width);
  ParallelRows(bands, [&](int band) {
    float* sums = partial + band * width;
    std::fill_n(sums, width, 0.0F);
    for (int row = band * kBandRows; row < std::min(op.x.rows, (band + 1) * kBandRows); ++row) {
      const Operand x(op.x, row);
      const Operand center(op.center, row);
      const Operand factor(op.factor, row, 1);
      ForEachVector(op.x.columns, [&](int i, auto lanes) {
        Write(hn::MulAdd(x.At(i, lanes) - center.At(i, lanes), factor.At(i, lanes), Read(sums + i)),
              sums + i);
      });
    }
  });
  ForEachVector(op.x.columns, [&](int i, auto lanes) {
    Floats sum = Read(op.sums + i, lanes);
    for (int band = 0; band < bands; ++band) sum = sum + Read(partial + band * width + i);
    Write(sum, op.sums + i, lanes);
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(MoveRows);
void Execute(const ops::MoveRows& op) { HWY_DYNAMIC_DISPATCH(MoveRows)(op); }

HWY_EXPORT(Affine);
void Execute(const ops::Affine& op) { HWY_DYNAMIC_DISPATCH(Affine)(op); }

HWY_EXPORT(ColumnSums);
void Execute(const ops::ColumnSums& op) { HWY_DYNAMIC_DISPATCH(ColumnSums)(op); }

}  // namespace graft::cpu
#endif
