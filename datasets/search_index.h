#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace graft {

// BM25 over some texts, with the constants of SQLite's FTS5, which is too slow to ask once for every example.
// Any thread may search.
class SearchIndex {
 public:
  explicit SearchIndex(const std::vector<std::string>& texts);

  // The indices of up to `count` texts that share a word with `query`, the best first, and among equals the
  // earliest. None has just the query's words, in its order.
  std::vector<size_t> Nearest(const std::string& query, int count) const;

 private:
  struct Posting {
    uint32_t text;
    float score;
  };

  std::unordered_map<std::string, std::vector<Posting>> postings_;  // By word.
  std::vector<size_t> word_hashes_;                                 // Of each text.
};

}  // namespace graft
