#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace graft {

// How tokens are chosen. The meanings are those of transformers.
struct Decoding {
  int max_new_tokens = 128;
  double temperature = 0;  // 0 takes the likeliest token, and ignores the next two.
  int top_k = 0;
  double top_p = 1;
  int beams = 1;
  double length_penalty = 1;
  int no_repeat_ngram = 0;  // Within the generated text. The prompt may be repeated.
};

struct Continuation {
  std::vector<int32_t> ids;  // Without the end token.
  bool stopped = false;      // By an end token, rather than by a limit.
};

// The search for one prompt's continuation. It knows no model.
class Search {
 public:
  struct Beam {
    std::vector<int32_t> ids;
    double log_probability = 0;
    size_t parent = 0;  // Among the beams before the last step.
  };

  // Sampling depends on `key` alone.
  Search(const Decoding& decoding, std::span<const int32_t> end_tokens, uint64_t key)
      : decoding_(decoding), end_tokens_(std::from_range, end_tokens), key_(key) {}

  // At first one with no ids, and none once the search is over.
  const std::vector<Beam>& beams() const { return beams_; }
  // Takes [beam, vocabulary], and overwrites it.
  void Advance(std::span<float> logits);
  // Ends the beams as they are.
  void Stop();
  const Continuation& result() const { return finished_[0].second; }

 private:
  void BlockRepeats(const Beam& beam, std::span<float> logits) const;
  int32_t Sample(std::span<const float> logits) const;
  void AdvanceOne(std::span<float> logits);
  void AdvanceMany(std::span<float> logits);
  bool HasEndToken(const Beam& beam) const;
  bool Ends(const Beam& beam) const;
  void Finish(Beam beam);
  double ScoreOf(const Beam& beam) const;

  Decoding decoding_;
  std::vector<int32_t> end_tokens_;
  uint64_t key_;
  std::vector<Beam> beams_{1};
  std::vector<std::pair<double, Continuation>> finished_;  // The best first.
};

}  // namespace graft
