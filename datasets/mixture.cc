#include "datasets/mixture.h"

#include <cmath>

namespace graft {
namespace {

// Goes round a section until it has given `wanted` examples. A last, partial round takes evenly spaced ones.
class SectionDraw {
 public:
  SectionDraw(const ExampleSpool& spool, int64_t wanted)
      : reader_(spool), count_(spool.count()), wanted_(wanted) {}

  // How far through an epoch its next example belongs. Above 1 once it is done.
  double due() const { return (static_cast<double>(given_) + 0.5) / static_cast<double>(wanted_); }

  Example Next() {
    const int64_t spare = wanted_ % count_;
    const int64_t in_whole_rounds = wanted_ - spare;
    const int64_t place =
        given_ < in_whole_rounds ? given_ : in_whole_rounds + (given_ - in_whole_rounds) * count_ / spare;
    ++given_;
    while (read_++ < place) reader_.Next();
    return reader_.Next();
  }

 private:
  ExampleSpool::Reader reader_;
  int64_t count_, wanted_;
  int64_t given_ = 0;
  int64_t read_ = 0;
};

}  // namespace

std::vector<int64_t> ExamplesPerEpoch(std::span<const Section> sections) {
  const auto weight_of = [](const Section& section) {
    return section.spec.has_weight() ? section.spec.weight() : static_cast<double>(section.train->count());
  };
  double per_weight = 0;
  for (const Section& section : sections)
    per_weight = std::max(per_weight, static_cast<double>(section.train->count()) / weight_of(section));
  std::vector<int64_t> counts;
  for (const Section& section : sections) {
    counts.push_back(std::llround(std::min(per_weight * weight_of(section), 1e15)));
    RequireFewEnoughTokens(counts.back());
  }
  return counts;
}

ExampleSequence EpochOf(std::span<const Section> sections) {
  return [sections, counts = ExamplesPerEpoch(sections)](const ExampleVisitor& visit) {
    std::vector<SectionDraw> draws;
    draws.reserve(sections.size());
    for (size_t i = 0; i < sections.size(); ++i) draws.emplace_back(*sections[i].train, counts[i]);
    while (true) {
      SectionDraw& first = *std::ranges::min_element(draws, {}, &SectionDraw::due);
      if (first.due() > 1) return;
      visit(first.Next());
    }
  };
}

ExampleSequence HeldOutOf(std::span<const Section> sections) {
  return [sections](const ExampleVisitor& visit) {
    for (const Section& section : sections) {
      if (section.eval) section.eval->ForEach([&](const Example& example, Origin) { visit(example); });
    }
  };
}

}  // namespace graft
