#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace graft {

// Floats without their zeros. docs/checkpoints.md shows how NumPy reads them.
struct SparseValues {
  // Empty if there are too few zeros for it to pay.
  static std::optional<SparseValues> Of(std::span<const float> dense);

  // Writes into `dense`, which is all zeros. False if the parts do not fit it, or each other.
  bool Spread(std::span<float> dense) const;

  std::vector<uint8_t> bits;  // One for each element, the first in the highest place: set unless it is zero.
  std::vector<float> values;  // Of those elements. Just one if they are all the same, as in a mask.
};

}  // namespace graft
