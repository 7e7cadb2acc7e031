#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace graft {

// The indices of the `count` largest values above `floor`, the largest first, and among equals the earliest.
inline std::vector<int32_t> LargestAbove(std::span<const float> values, float floor, size_t count) {
  const auto before = [&](int32_t a, int32_t b) { return std::pair(values[a], b) > std::pair(values[b], a); };
  std::vector<int32_t> heap;
  for (int32_t id = 0; id < std::ssize(values); ++id) {
    if (!(values[id] > floor)) continue;
    heap.push_back(id);
    std::ranges::push_heap(heap, before);
    if (heap.size() <= count) continue;
    std::ranges::pop_heap(heap, before);
    heap.pop_back();
    floor = values[heap[0]];
  }
  std::ranges::sort_heap(heap, before);
  return heap;
}

// Integers in the order of the floats, with a place for NaNs too.
inline uint32_t OrderOf(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  return static_cast<uint32_t>(bits ^ (bits >> 31 | INT32_MIN));
}

struct Cut {
  uint32_t order;  // Of the value at the cut.
  int64_t ties;    // It, and the values after it that equal it.
};

// What sorting `values` would put at `index`. It counts them by the high half of their bits, and then the
// low.
inline Cut CutAt(std::span<const float> values, int64_t index) {
  Cut cut{};
  for (const int shift : {16, 0}) {
    std::vector<int64_t> counts(1 << 16);
    for (const float value : values) {
      if (shift > 0 || OrderOf(value) >> 16 == cut.order) ++counts[OrderOf(value) >> shift & 0xffff];
    }
    uint32_t digit = 0;
    while (index >= counts[digit]) index -= counts[digit++];
    cut = {cut.order << 16 | digit, counts[digit] - index};
  }
  return cut;
}

}  // namespace graft
