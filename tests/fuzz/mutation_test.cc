#include <set>

#include "common/random.h"
#include "tests/fuzz/targets.h"
#include "tests/support.h"

namespace graft {
namespace {

// Changes a byte, drops a stretch, or puts in a stretch of `donor`.
void Mutate(std::string& bytes, const std::string& donor, uint64_t key) {
  const size_t at = Mix(key, "at") % (bytes.size() + 1);
  const size_t count = 1 + Mix(key, "count") % 12;
  const std::string stretch = donor.substr(Mix(key, "from") % donor.size(), count);
  switch (Mix(key, "how") % 4) {
    case 0:
      bytes.replace(at, 1, 1, static_cast<char>(key));
      break;
    case 1:
      bytes.replace(at, 1, stretch, 0, 1);
      break;
    case 2:
      bytes.erase(at, count);
      break;
    default:
      bytes.insert(at, stretch);
  }
}

TEST(Parsers, TakeTheirSeedsAndAnswerAnyMutationWithAResultOrAnInputError) {
  constexpr int kMutations = 400;
  for (const auto& [name, target] : FuzzTargets()) {
    const std::filesystem::directory_iterator listing(Path(GRAFT_FUZZ_SEEDS) / name);
    const std::set<Path> paths(begin(listing), end(listing));
    EXPECT_FALSE(paths.empty()) << name;
    for (const Path& path : paths) {
      const std::string seed = ReadFile(path);
      EXPECT_NO_THROW(target(seed)) << path;
      for (int i = 0; i < kMutations; ++i) {
        std::string bytes = seed;
        for (int change = 0; change <= i % 3; ++change) Mutate(bytes, seed, Mix(i, change));
        const auto run = [&, parse = target] { parse(bytes); };
        EXPECT_NO_THROW(Refusal(run)) << name << ": " << testing::PrintToString(bytes);
      }
    }
  }
}

}  // namespace
}  // namespace graft
