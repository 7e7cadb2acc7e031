#include "datasets/search_index.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/ranking.h"
#include "common/text.h"

namespace graft {
namespace {

// Runs of letters, marks and digits, in lower case.
std::vector<std::string> SearchWords(std::string_view text) {
  std::vector<std::string> words(1);
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    const auto size =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &letter);
    text.remove_prefix(std::max<utf8proc_ssize_t>(1, size));
    const utf8proc_category_t category = utf8proc_category(letter);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO) {
      std::array<uint8_t, 4> bytes{};
      words.back().append(bytes.begin(),
                          bytes.begin() + utf8proc_encode_char(utf8proc_tolower(letter), bytes.data()));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

size_t HashOfWords(const std::vector<std::string>& words) { return std::hash<std::string>()(Join(words)); }

}  // namespace

SearchIndex::SearchIndex(const std::vector<std::string>& texts) {
  constexpr double kSaturation = 1.2;
  constexpr double kLengthWeight = 0.75;
  const auto count = static_cast<double>(texts.size());
  std::vector<double> lengths;
  double mean_length = 0;
  for (uint32_t text = 0; text < texts.size(); ++text) {
    const std::vector<std::string> words = SearchWords(texts[text]);
    word_hashes_.push_back(HashOfWords(words));
    mean_length += lengths.emplace_back(words.size()) / count;
    for (const std::string& word : words) {
      std::vector<Posting>& postings = postings_[word];
      if (postings.empty() || postings.back().text != text) postings.push_back({text, 0});
      ++postings.back().score;  // Its frequency, for now.
    }
  }
  for (auto& [word, postings] : postings_) {
    const auto holders = static_cast<double>(postings.size());
    const double rarity = std::max(1e-6, std::log((count - holders + 0.5) / (holders + 0.5)));
    for (auto& [text, score] : postings) {
      const double damping = kSaturation * std::lerp(1.0, lengths[text] / mean_length, kLengthWeight);
      score = static_cast<float>(rarity * score * (kSaturation + 1) / (score + damping));
    }
  }
}

std::vector<size_t> SearchIndex::Nearest(const std::string& query, int count) const {
  const std::vector<std::string> words = SearchWords(query);
  std::vector<float> scores(word_hashes_.size());
  for (const std::string& word : std::set(std::from_range, words)) {
    const auto found = postings_.find(word);
    if (found == postings_.end()) continue;
    for (const Posting& posting : found->second) scores[posting.text] += posting.score;
  }
  const size_t own = HashOfWords(words);
  for (size_t text = 0; text < scores.size(); ++text) {
    if (word_hashes_[text] == own) scores[text] = 0;
  }
  const std::vector<int32_t> best = LargestAbove(scores, 0, count);
  return {std::from_range, best};
}

}  // namespace graft
