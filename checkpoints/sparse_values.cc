#include "checkpoints/sparse_values.h"

#include <algorithm>
#include <bit>

namespace graft {

std::optional<SparseValues> SparseValues::Of(std::span<const float> dense) {
  const auto found = std::ranges::find_if(dense, [](float value) { return value != 0; });
  const float first = found == dense.end() ? 1 : *found;
  size_t count = 0;
  size_t like_first = 0;
  for (const float value : dense) {
    count += static_cast<size_t>(value != 0);
    like_first += static_cast<size_t>(value == first);
  }
  const bool all_same = count > 0 && like_first == count;
  if (!all_same && count > dense.size() / 10 * 9) return std::nullopt;

  SparseValues sparse{std::vector<uint8_t>((dense.size() + 7) / 8), std::vector<float>(count + 1)};
  size_t kept = 0;
  for (size_t byte = 0; byte < sparse.bits.size() && kept < count; ++byte) {
    unsigned bits = 0;
    for (size_t i = byte * 8; i < std::min(byte * 8 + 8, dense.size()); ++i) {
      const unsigned present =
          dense[i] != 0 ? 1 : 0;  // With no branch, which half of a pruned matrix would miss.
      bits |= present << (7 - i % 8);
      sparse.values[kept] = dense[i];
      kept += present;
    }
    sparse.bits[byte] = bits;
  }
  sparse.values.resize(all_same ? 1 : count);
  return sparse;
}

bool SparseValues::Spread(std::span<float> dense) const {
  if (bits.size() != (dense.size() + 7) / 8) return false;
  size_t used = 0;
  for (size_t byte = 0; byte < bits.size(); ++byte) {
    for (uint8_t left = bits[byte]; left != 0; left ^= std::bit_floor(left)) {
      const size_t index = byte * 8 + std::countl_zero(left);
      const size_t value = values.size() == 1 ? 0 : used++;
      if (index >= dense.size() || value >= values.size()) return false;
      dense[index] = values[value];
    }
  }
  return values.size() == 1 || used == values.size();
}

}  // namespace graft
