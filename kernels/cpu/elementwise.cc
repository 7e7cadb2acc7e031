// The ops that move or scale single elements.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {

void Copy(const ops::Copy& op) {
  WithType(op.from.type, [&]<typename From>(From) {
    ForEachRow(op.to, [&]<typename To>(To, int row) {
      Convert(op.from.Row<From>(row), op.to.columns, op.to.Row<To>(row));
    });
  });
}

void Add(const ops::Add& op) {
  ForEachRow(op.sum, [&]<typename T>(T, int row) {
    const T* a = op.a.Row<T>(row);
    const T* b = op.b.Row<T>(row);
    T* sum = op.sum.Row<T>(row);
    ForEachVector(op.sum.columns,
                  [&](int i, auto lanes) { Write(Read(a + i, lanes) + Read(b + i, lanes), sum + i, lanes); });
  });
}

void Gather(const ops::Gather& op) {
  ForEachRow(op.to, [&]<typename T>(T, int row) {
    if (op.rows[row] < 0) {
      std::fill_n(op.to.Row<T>(row), op.to.columns, T{});
    } else if (op.from.type == op.to.type) {
      std::copy_n(op.from.Row<T>(op.rows[row]), op.to.columns, op.to.Row<T>(row));
    } else {
      Convert(op.from.Row<BFloat16>(op.rows[row]), op.to.columns, op.to.Row<T>(row));
    }
  });
}

void Dropout(const ops::Dropout& op) {
  for (const ops::DropoutRange& range : op.ranges) {
    ForEachRow(op.y.Rows(range.rows), [&]<typename T>(T, int index) {
      const int row = range.rows.begin + index;
      const uint64_t key = op.row_keys[row];
      const T* x = op.x.Row<T>(row);
      T* y = op.y.Row<T>(row);
      ForEachVector(op.y.columns, [&](int i, auto lanes) {
        std::array<float, kLanes> factors;
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane)
          factors[lane] = ops::DropoutFactor(key, op.site, i + lane, range.rate);
        Write(hn::MulAdd(Read(x + i, lanes), Read(factors.data()),
                         op.accumulate ? Read(y + i, lanes) : Splat(0)),
              y + i, lanes);
      });
    });
  }
}

void Rotary(const ops::Rotary& op) {
  const int half = op.angles.columns / 2;
  const float sign = op.backward ? -1 : 1;
  ForEachRow(op.x, [&]<typename T>(T, int row) {
    const float* angles = op.angles.Row<float>(op.positions[row]);
    for (int column = 0; column < op.x.columns; column += 2 * half) {
      T* head = op.x.Row<T>(row) + column;
      ForEachVector(half, [&](int i, auto lanes) {
        const Floats cosine = Read(angles + i, lanes);
        const Floats sine = Read(angles + half + i, lanes) * Splat(sign);
        const Floats first = Read(head + i, lanes);
        const Floats second = Read(head + half + i, lanes);
        Write(hn::NegMulAdd(second, sine, first * cosine), head + i, lanes);
        Write(hn::MulAdd(first, sine, second * cosine), head + half + i, lanes);
      });
    }
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Copy);
void Execute(const ops::Copy& op) { HWY_DYNAMIC_DISPATCH(Copy)(op); }

HWY_EXPORT(Add);
void Execute(const ops::Add& op) { HWY_DYNAMIC_DISPATCH(Add)(op); }

HWY_EXPORT(Gather);
void Execute(const ops::Gather& op) { HWY_DYNAMIC_DISPATCH(Gather)(op); }

HWY_EXPORT(Dropout);
void Execute(const ops::Dropout& op) { HWY_DYNAMIC_DISPATCH(Dropout)(op); }

HWY_EXPORT(Rotary);
void Execute(const ops::Rotary& op) { HWY_DYNAMIC_DISPATCH(Rotary)(op); }

}  // namespace graft::cpu
#endif
