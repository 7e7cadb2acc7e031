#include "common/ranking.h"

#include <gtest/gtest.h>

#include <cmath>

#include "common/random.h"

namespace graft {
namespace {

TEST(Ranking, ACutIsWhereSortingPutsIt) {
  std::vector<float> values = {0, 0, 0, INFINITY, -INFINITY, 1, std::nextafter(1.0F, 2.0F), -1e-40F};
  for (uint64_t i = 0; i < 200; ++i) values.push_back(std::round(60 * Uniform(Mix(0, i)) - 30) / 7);
  std::erase_if(values, [](float value) { return value == 0 && std::signbit(value); });
  std::vector<float> sorted = values;
  std::ranges::sort(sorted);
  for (auto at = sorted.begin(); at != sorted.end(); ++at) {
    const Cut cut = CutAt(values, at - sorted.begin());
    EXPECT_EQ(cut.order, OrderOf(*at));
    EXPECT_EQ(cut.ties, std::count(at, sorted.end(), *at));
  }
}

}  // namespace
}  // namespace graft
