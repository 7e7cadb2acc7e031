#include "engine/needed_rows.h"

#include <algorithm>

namespace graft {

NeededRows::NeededRows(const Batch& whole) {
  std::vector<bool> needed(whole.count());
  for (const int32_t row : whole.target_rows) needed[row] = true;
  for (const int32_t row : whole.pooled_rows) needed[row] = true;
  const auto place_of = [&](int row) {
    return static_cast<int32_t>(std::ranges::lower_bound(origins, row) - origins.begin());
  };

  for (const Batch::Member& member : whole.members) {
    for (const int32_t row : member.marked_rows) needed[member.rows.begin + row] = true;
    const int first = count();
    for (int row = member.rows.begin; row < member.rows.end(); ++row) {
      if (!needed[row] && (count() > first || row + 1 < member.rows.end())) continue;
      origins.push_back(row);
      ids.push_back(whole.ids[row]);
      dropout_keys.push_back(whole.dropout_keys[row]);
    }
    Batch::Member& narrow = members.emplace_back(member);
    narrow.rows = {first, count() - first};
    for (int32_t& row : narrow.marked_rows) row = place_of(member.rows.begin + row) - first;
  }
  for (const int32_t row : whole.target_rows) target_rows.push_back(place_of(row));
  for (const int32_t row : whole.pooled_rows) pooled_rows.push_back(place_of(row));
}

}  // namespace graft
