#include "engine/arena.h"

#include <algorithm>

namespace graft {

Tensor Arena::Allocate(Type type, int rows, int columns) {
  constexpr size_t kAlignment = 256;
  const size_t bytes =
      RoundUp(std::max<size_t>(1, static_cast<size_t>(rows) * columns * SizeOf(type)), kAlignment);
  const auto gap =
      std::ranges::find_if(gaps_, [&](const auto& candidate) { return candidate.second >= bytes; });
  const size_t offset = gap->first;
  if (gap->second > bytes) gaps_.emplace(offset + bytes, gap->second - bytes);
  gaps_.erase(gap);
  peak_bytes_ = std::max(peak_bytes_, offset + bytes);
  return {Matrix::Dense(start_ + offset, type, rows, columns),
          {this, [=](Arena* arena) { arena->Release(offset, bytes); }}};
}

void Arena::Release(size_t offset, size_t bytes) {
  if (const auto after = gaps_.extract(offset + bytes)) bytes += after.mapped();
  const auto gap = gaps_.emplace(offset, bytes).first;
  if (gap == gaps_.begin()) return;
  if (const auto before = std::prev(gap); before->first + before->second == offset) {
    before->second += bytes;
    gaps_.erase(gap);
  }
}

}  // namespace graft
