#pragma once

#include "engine/tape.h"

// The tape's ops on a fused projection of queries, keys and values.
namespace graft {

struct QkvColumns {
  explicit QkvColumns(const ops::AttentionShape& shape)
      : q{0, shape.query_width()}, k{q.end(), shape.key_width()}, v{k.end(), shape.key_width()} {}

  Range qk() const { return {0, k.end()}; }
  Range kv() const { return {k.begin, k.count + v.count}; }

  Range q, k, v;
};

// Normalizes each query head and key head, and rotates it. Its gradient is changed in place.
Var NormAndRotate(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, const ops::NormWeights& query,
                  const ops::NormWeights& key, const Matrix& angles);

// In place, on `qkv` and on its gradient.
Var Rotate(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, const Matrix& angles);

// Over the batch's segments, and through that layer's cache if the batch has one.
Var Attend(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, int layer);

}  // namespace graft
