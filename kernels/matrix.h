#pragma once

#include <cstddef>
#include <cstdint>

#include "common/bfloat16.h"

namespace graft {

enum class Type : int32_t { kFloat32, kBFloat16 };

constexpr int SizeOf(Type type) { return type == Type::kFloat32 ? 4 : 2; }

// Calls `visit` with a value of the C++ type that `type` names.
template <typename Visit>
void WithType(Type type, Visit&& visit) {
  if (type == Type::kFloat32) {
    visit(float{});
  } else {
    visit(BFloat16{});
  }
}

template <typename Integer>
constexpr Integer DivideUp(Integer count, Integer step) {
  return (count + step - 1) / step;
}

template <typename Integer>
constexpr Integer RoundUp(Integer count, Integer step) {
  return DivideUp(count, step) * step;
}

// Consecutive rows or columns.
struct Range {
  int begin = 0;
  int count = 0;

  constexpr int end() const { return begin + count; }
  constexpr bool operator==(const Range&) const = default;
};

// A row-major view of a device's memory. It owns nothing. A default one stands for "absent".
struct Matrix {
  std::byte* data = nullptr;
  Type type = Type::kFloat32;
  int rows = 0;
  int columns = 0;
  int64_t stride = 0;  // Elements from one row to the next.

  static constexpr Matrix Dense(void* data, Type type, int rows, int columns) {
    return {static_cast<std::byte*>(data), type, rows, columns, columns};
  }

  constexpr explicit operator bool() const { return data != nullptr; }

  constexpr std::byte* Address(int64_t row, int64_t column = 0) const {
    return data + (row * stride + column) * SizeOf(type);
  }
  constexpr Matrix Rows(Range range) const {
    return {Address(range.begin), type, range.count, columns, stride};
  }
  constexpr Matrix Columns(Range range) const {
    return {Address(0, range.begin), type, rows, range.count, stride};
  }

  // The first row, read `count` times over.
  constexpr Matrix Repeated(int count) const { return {data, type, count, columns, 0}; }

  template <typename T>
  constexpr T* Row(int64_t row) const {
    // Kernels need it constexpr, which rules out reinterpret_cast.
    // NOLINTNEXTLINE(bugprone-casting-through-void)
    return static_cast<T*>(static_cast<void*>(data)) + row * stride;
  }

  // One element of either type: convenient, and too slow for a CPU's inner loops.
  constexpr float Get(int64_t row, int column) const {
    return type == Type::kFloat32 ? Row<float>(row)[column] : static_cast<float>(Row<BFloat16>(row)[column]);
  }
  constexpr void Set(int64_t row, int column, float value) const {
    if (type == Type::kFloat32) {
      Row<float>(row)[column] = value;
    } else {
      Row<BFloat16>(row)[column] = BFloat16(value);
    }
  }
};

}  // namespace graft
