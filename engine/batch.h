#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "datasets/examples.h"
#include "kernels/ops.h"

namespace graft {

class Adapter;
struct Lesson;

// How a model and an adapter want a sequence laid out in rows.
struct Framing {
  bool causal = true;
  // Rows that the adapter fills, before the sequence. Their ids are -1, -2 and so on.
  int virtual_tokens = 0;
  bool virtual_positions = true;  // Whether the real tokens' positions come after theirs.
  // They come before the prompt's last token instead, and hide what is before them from what follows.
  bool gist = false;
  // The prompt's first and last tokens, which are marked for the adapter.
  int first_marked = 0;
  int last_marked = 0;
  bool dropout = false;  // So that each example has its own version of a prompt.

  int added_rows() const { return gist ? 2 * virtual_tokens : virtual_tokens; }
};

// What a pass found for one chunk.
struct Outputs {
  std::span<const float> losses;  // Of each target.
  std::span<const float> scores;  // The task's head on each pooled row.

  // Splits off the first of each.
  Outputs Take(size_t loss_count, size_t score_count) {
    return {std::exchange(losses, losses.subspan(loss_count)).first(loss_count),
            std::exchange(scores, scores.subspan(score_count)).first(score_count)};
  }
};

// The gradient of a loss that spans rows, such as a softmax over choices.
struct Feedback {
  std::vector<float> d_scores;
  std::vector<std::pair<int, float>> target_factors;  // For so many targets in a row. Empty if all are 1.
};

// What is particular to a chunk's job.
struct OwnRows {
  // Both are optional, and run between the forward and the backward pass.
  std::function<Feedback(const Outputs&)> judge;
  std::shared_ptr<const Lesson> lesson;

  std::vector<ops::RowMove> learned_rows;  // From the index of a LearnedToken.
  std::vector<ops::RowMove> virtual_rows;  // From the index of a virtual token.
  std::vector<ops::RowMove> copied_rows;   // These take their keys and values from other rows.
  std::vector<int32_t> marked_rows;
};

// Sequences laid end to end as the rows of one matrix, with no padding.
struct Rows {
  std::vector<int32_t> ids, positions;
  std::vector<uint64_t> dropout_keys;
  std::vector<ops::Segment> segments;
  std::vector<int32_t> target_rows;  // The rows that reach the head, in rising order.
  std::vector<ops::Target> targets;  // What each should predict. Empty when generating.
  std::vector<int32_t>
      pooled_rows;  // Those that reach a task's own head: one for each sequence with a label.

  int count() const { return static_cast<int>(ids.size()); }
  int target_count() const { return static_cast<int>(target_rows.size()); }
};

// One job's rows.
struct Chunk : Rows, OwnRows {
  explicit Chunk(const Framing& how = {}) : framing(how) {}

  // Adds `tokens` as the queries of `segment`. The dropout of a token depends on `key` and its position,
  // never on its row. `prompt_length` is in real tokens, from the start of the sequence.
  void AddSegment(std::span<const int32_t> tokens, ops::Segment segment, uint64_t key = 0,
                  int prompt_length = 0);

  // Adds a sequence in its frame, with keys from row `first_key` on. Its last token gets the last row.
  void AddSequence(std::span<const int32_t> tokens, int prompt_length, uint64_t key, int first_key);

  // Computes the first `count` rows of the sequences to come only once. They are those of `example`.
  void Share(const Example& example, int count, uint64_t key = 0);

  // Adds an example whose supervised tokens are predicted, unless `weight` is 0. Without a label, a
  // sequence's last token gets no row.
  void AddExample(const Example& example, uint64_t key, float weight, float smoothing);

  Framing framing;
  int shared_rows = 0;
  int shared_segment = -1;
};

// The keys and values that generation has computed so far: for each layer, [token, keys then values].
using DecodingCache = std::vector<Matrix>;

// One pass's work: one chunk each from several jobs.
struct Batch : Rows {
  // Its marked rows count from its own first, and the others from the batch's.
  struct Member : OwnRows {
    const Adapter* adapter;  // Null for the bare base.
    Range rows, targets, pooled;
    Range scores;  // Among the batch's, which follow its losses in a pass's result.
  };

  std::vector<Member> members;
  // If set, the segments' keys are rows of the cache, and the new ones are written there.
  const DecodingCache* cache = nullptr;

  void Add(const Adapter* adapter, const Chunk& chunk);
  Outputs OutputsOf(const Member& member, std::span<const float> result) const {
    return {result.subspan(member.targets.begin, member.targets.count),
            result.subspan(target_count() + member.scores.begin, member.scores.count)};
  }
};

// Exact without a prompt that other examples share.
int RowsOf(const Example& example, const Framing& framing);

struct ChunkPlan {
  size_t examples;
  int shared_rows;  // At the start of them all, with nothing to predict: a system prompt, say. Often 0.
};

// How many of `examples` make the next chunk. It depends on nothing but the arguments, which is what keeps a
// job's gradients the same whichever jobs run beside it. An example longer than `row_limit` gets its own.
// Shared rows count once, and a chunk may exceed them by a quarter of the limit however many they are.
ChunkPlan PlanChunk(std::span<const Example> examples, int row_limit, const Framing& framing);

// The next chunk of `examples` for inference, with every supervised token a target. It takes them off.
Chunk TakeChunk(std::span<const Example>& examples, int row_limit, Framing framing);

}  // namespace graft
