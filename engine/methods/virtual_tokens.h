#pragma once

#include <algorithm>

#include "engine/methods/layout.h"
#include "engine/methods/registry.h"

namespace graft {

// The real tokens that some virtual ones start from.
class StartingTokens {
 public:
  // Fills in spec.tokens: as many as init_ids has, or else `fallback`.
  StartingTokens(const ModelSpec& model, v1::MethodSpec& spec, int fallback)
      : given_(spec.init_ids().begin(), spec.init_ids().end()), vocabulary_(model.vocabulary) {
    spec.set_tokens(WholeOption("tokens", spec.has_tokens(), spec.tokens(),
                                given_.empty() ? fallback : spec.init_ids_size(), 1, 4096));
    count = spec.tokens();
    if (std::ranges::any_of(given_, [&](int32_t id) { return id < 0 || id >= vocabulary_; }))
      throw InputError("method.init_ids has an id that the base has no embedding for");
  }

  // The given ones, repeated or cut to fit. Otherwise a draw from the early part of the vocabulary, where the
  // common words are (Lester et al., 2021).
  std::vector<int32_t> Draw(uint64_t seed) const {
    const int end = std::min(vocabulary_, 5000);
    const int begin = end / 4;  // Before it are single characters, and special and unused tokens.
    std::vector<int32_t> ids(count);
    for (size_t i = 0; i < ids.size(); ++i)
      ids[i] = given_.empty() ? begin + static_cast<int32_t>(Mix(Mix(seed, "tokens"), i) % (end - begin))
                              : given_[i % given_.size()];
    return ids;
  }

  int count;

 private:
  std::vector<int32_t> given_;
  int vocabulary_;
};

}  // namespace graft
