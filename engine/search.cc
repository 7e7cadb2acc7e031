#include "engine/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/error.h"
#include "common/log_sum.h"
#include "common/random.h"
#include "common/ranking.h"

namespace graft {

void Search::Advance(std::span<float> logits) {
  // One that is not finite makes the sum so.
  if (!std::isfinite(std::reduce(logits.begin(), logits.end())))
    throw Error("the model's logits are not finite");
  decoding_.beams == 1 ? AdvanceOne(logits) : AdvanceMany(logits);
}

void Search::BlockRepeats(const Beam& beam, std::span<float> logits) const {
  const int64_t size = decoding_.no_repeat_ngram;
  for (auto start = beam.ids.begin(); size > 0 && beam.ids.end() - start >= size; ++start) {
    if (std::equal(start, start + size - 1, beam.ids.end() - size + 1)) logits[start[size - 1]] = -INFINITY;
  }
}

int32_t Search::Sample(std::span<const float> logits) const {
  constexpr double kNegligible = 25;  // Below the likeliest token, in nats.
  const float largest = std::ranges::max(logits);
  const float floor =
      std::nextafter(static_cast<float>(largest - kNegligible * decoding_.temperature), -INFINITY);
  const std::vector<int32_t> ids =
      LargestAbove(logits, floor, decoding_.top_k > 0 ? decoding_.top_k : logits.size());
  std::vector<double> sums;
  sums.reserve(ids.size());
  for (const int32_t id : ids)
    sums.push_back((sums.empty() ? 0 : sums.back()) +
                   std::exp((logits[id] - largest) / decoding_.temperature));
  const double kept = *std::ranges::lower_bound(sums, decoding_.top_p * sums.back());
  return ids[std::ranges::upper_bound(sums, Uniform(Mix(key_, beams_[0].ids.size())) * kept) - sums.begin()];
}

void Search::AdvanceOne(std::span<float> logits) {
  BlockRepeats(beams_[0], logits);
  beams_[0].ids.push_back(decoding_.temperature > 0 ? Sample(logits) : LargestAbove(logits, -INFINITY, 1)[0]);
  if (Ends(beams_[0])) Stop();
}

// Twice as many candidates as beams, so that enough go on even if every beam's best token ends it.
void Search::AdvanceMany(std::span<float> logits) {
  const size_t width = decoding_.beams;
  const size_t vocabulary = logits.size() / beams_.size();
  std::vector<Beam> candidates;
  for (size_t parent = 0; parent < beams_.size(); ++parent) {
    const std::span<float> row = logits.subspan(parent * vocabulary, vocabulary);
    const double shift = beams_[parent].log_probability - LogSumExp(row);
    BlockRepeats(beams_[parent], row);
    for (const int32_t id : LargestAbove(row, -INFINITY, 2 * width))
      candidates.emplace_back(Beam{beams_[parent].ids, row[id] + shift, parent}).ids.push_back(id);
  }
  std::ranges::stable_sort(candidates, std::greater(), &Beam::log_probability);
  beams_.clear();
  for (size_t rank = 0; rank < candidates.size() && beams_.size() < width; ++rank) {
    if (!Ends(candidates[rank])) {
      beams_.push_back(std::move(candidates[rank]));
    } else if (rank < width) {
      Finish(std::move(candidates[rank]));
    }
  }
  if (!beams_.empty() && finished_.size() >= width && ScoreOf(beams_[0]) <= finished_[width - 1].first)
    beams_.clear();
}

void Search::Stop() {
  for (Beam& beam : std::exchange(beams_, {})) Finish(std::move(beam));
}

bool Search::HasEndToken(const Beam& beam) const {
  return std::ranges::contains(end_tokens_, beam.ids.back());
}

bool Search::Ends(const Beam& beam) const {
  return HasEndToken(beam) || std::ssize(beam.ids) >= decoding_.max_new_tokens;
}

double Search::ScoreOf(const Beam& beam) const {
  return beam.log_probability / std::pow(beam.ids.size(), decoding_.length_penalty);
}

void Search::Finish(Beam beam) {
  const double score = ScoreOf(beam);
  const bool stopped = HasEndToken(beam);
  if (stopped) beam.ids.pop_back();
  const auto place = std::ranges::find_if(finished_, [&](const auto& other) { return other.first < score; });
  finished_.emplace(place, score, Continuation{std::move(beam.ids), stopped});
}

}  // namespace graft
