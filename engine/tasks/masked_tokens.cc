// An encoder's task (Devlin et al., 2019): 15% of a text's tokens are to be predicted. Of those, 80% are
// masked, 10% are replaced at random, and 10% stay.

#include "common/error.h"
#include "engine/tasks/next_token.h"

namespace graft {
namespace {

class MaskedTokenTask final : public NextTokenTask {
 public:
  MaskedTokenTask(const v1::Job& job, int vocabulary)
      : NextTokenTask(job.spec()), mask_token_(job.mask_token()), vocabulary_(vocabulary) {
    if (mask_token_ < 0 || mask_token_ >= vocabulary)
      throw InputError("the base has no embedding for its mask token");
  }

  // The last supervised token closes the sequence, and is not part of the text.
  int Predicted(int supervised_tokens) const override {
    return std::max(1, ((supervised_tokens - 1) * 15 + 50) / 100);
  }

  // The choice depends on `key` alone.
  void Add(const Example& example, uint64_t key, const RoundSize& round, Chunk& chunk) const override {
    std::vector<int> places;
    for (int i = 0; i < example.length(); ++i) {
      if (example.supervised[i]) places.push_back(i);
    }
    std::vector<size_t> chosen = Permutation(std::max<size_t>(1, places.size() - 1), Mix(key, "masked"));
    chosen.resize(Predicted(example.supervised_tokens()));
    std::ranges::sort(chosen);

    std::vector<int32_t> ids(std::from_range, example.ids);
    for (const size_t index : chosen) {
      const uint64_t draw = Mix(Mix(key, "replaced"), index);
      if (Uniform(draw) < 0.9F)
        ids[places[index]] = Uniform(draw) < 0.8F ? mask_token_ : static_cast<int32_t>(draw % vocabulary_);
    }
    chunk.AddSequence(ids, example.length(), key, chunk.count());
    for (const size_t index : chosen) {
      chunk.target_rows.push_back(chunk.count() - example.length() + places[index]);
      chunk.targets.push_back(
          {example.ids[places[index]], static_cast<float>(round.per_token()), Smoothing(round)});
    }
  }

 private:
  int32_t mask_token_;
  int vocabulary_;
};

}  // namespace

std::unique_ptr<Task> MakeMaskedTokenTask(const v1::Job& job, int vocabulary) {
  return std::make_unique<MaskedTokenTask>(job, vocabulary);
}

}  // namespace graft
