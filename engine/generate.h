#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/adapter.h"
#include "engine/executor.h"
#include "engine/search.h"

namespace graft {

struct Request {
  std::vector<int32_t>
      prompt;  // At least one token, and at most the context less the adapter's virtual tokens.
  const Adapter* adapter = nullptr;
  std::vector<int32_t> end_tokens;  // Generation stops at any of them.
  uint64_t key = 0;                 // For sampling.
};

// Is shown a request's ids after each new one but the last, and returns whether to go on. Beam search does
// not call it.
using TokenWatcher = std::function<bool(std::span<const int32_t> ids)>;

// Is shown the continuations in order, some at a time, as they end.
using ContinuationWatcher = std::function<void(const Continuation&)>;

// The most memory that Generate wants for its cache, short of one very long request.
size_t CacheBytesWanted(const ModelSpec& model, Type type);

// Continues many prompts together, with any adapters, and with a cache of keys and values. The cache takes up
// to half of the executor's memory.
std::vector<Continuation> Generate(Executor& executor, std::span<const Request> requests,
                                   const Decoding& decoding, const TokenWatcher& watch = nullptr,
                                   const ContinuationWatcher& ended = nullptr);

}  // namespace graft
