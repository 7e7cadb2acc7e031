#include "engine/batch.h"

#include "engine/adapter.h"

namespace graft {
namespace {

// What comes before the answer. An example with a label is all prompt.
int PromptLength(const Example& example, int sequence = 0) {
  return example.label ? example.stem_length() + example.Branch(sequence).length() : example.prompt_length();
}

// The stem's last token predicts each branch's first, so each branch has a row for it.
int SharedStemRows(const Example& example, const Framing& framing) {
  const bool shares =
      example.stem_length() > 1 && framing.causal && !framing.gist && framing.last_marked == 0;
  return shares ? framing.virtual_tokens + example.stem_length() - 1 : 0;
}

int SharedRows(std::span<const Example> examples, const Framing& framing) {
  constexpr int kWorthSharing = 8;  // A tree of segments gives attention fewer tasks to spread over threads.
  if (examples.size() < 2 || !framing.causal || framing.dropout || framing.gist ||
      !examples[0].branches.empty())
    return 0;
  ptrdiff_t shared = examples[0].length();
  for (const Example& example : examples) {
    shared = std::min<ptrdiff_t>(
        {shared, std::ranges::mismatch(example.ids, examples[0].ids).in1 - example.ids.begin(),
         std::max(0, example.prompt_length() - std::max(1, framing.last_marked))});
  }
  shared += framing.virtual_tokens;
  return shared < kWorthSharing ? 0 : static_cast<int>(shared);
}

std::vector<int32_t> Framed(std::span<const int32_t> before, int virtual_tokens,
                            std::span<const int32_t> after) {
  std::vector<int32_t> ids(std::from_range, before);
  for (int i = 1; i <= virtual_tokens; ++i) ids.push_back(-i);
  ids.append_range(after);
  return ids;
}

}  // namespace

void Chunk::AddSegment(std::span<const int32_t> tokens, ops::Segment segment, uint64_t key,
                       int prompt_length) {
  segment.queries = {count(), static_cast<int>(tokens.size())};
  segment.causal = framing.causal;
  segments.push_back(segment);
  int position = segment.first_query_position();
  for (const int32_t id : tokens) {
    const bool before_gist = framing.gist && position < prompt_length - 1;
    const int real_index = position - (before_gist ? 0 : framing.virtual_tokens);
    if (IsLearned(id)) learned_rows.push_back({id - kStartToken, count()});
    if (id < 0 && !IsLearned(id)) {
      virtual_rows.push_back({-1 - id, count()});
    } else if (real_index < prompt_length &&
               (real_index < framing.first_marked || real_index >= prompt_length - framing.last_marked)) {
      marked_rows.push_back(count());
    }
    ids.push_back(id);
    positions.push_back(framing.virtual_positions ? position : std::max(0, real_index));
    dropout_keys.push_back(Mix(key, position++));
  }
}

void Chunk::AddSequence(std::span<const int32_t> tokens, int prompt_length, uint64_t key, int first_key) {
  int position = shared_rows;
  if (framing.gist) {
    // What follows the gist is a tree of its own, which starts with rows that copy the gist's keys and
    // values.
    position = prompt_length - 1;
    const std::vector<int32_t> instruction = Framed(tokens.first(position), framing.virtual_tokens, {});
    AddSegment(instruction, {.keys = {first_key, position + framing.virtual_tokens}}, key, prompt_length);
    for (int i = 0; i < framing.virtual_tokens; ++i)
      copied_rows.push_back({count() - framing.virtual_tokens + i, count() + i});
    first_key = segments.back().keys.end();
    tokens = tokens.subspan(position);
  }
  const std::vector<int32_t> framed = Framed({}, framing.virtual_tokens, tokens);
  const auto own = std::span(framed).subspan(shared_rows);
  AddSegment(own,
             {.keys = {first_key, static_cast<int>(own.size())},
              .position = position,
              .parent = shared_rows > 0 ? shared_segment : -1},
             key, prompt_length);
}

void Chunk::Share(const Example& example, int count, uint64_t key) {
  shared_rows = count;
  if (count == 0) return;
  shared_segment = static_cast<int>(segments.size());
  AddSegment(Framed({}, framing.virtual_tokens, example.ids.first(count - framing.virtual_tokens)),
             {.keys = {Rows::count(), count}}, key, PromptLength(example));
}

void Chunk::AddExample(const Example& example, uint64_t key, float weight, float smoothing) {
  const int stem = example.stem_length();
  if (!example.branches.empty()) Share(example, SharedStemRows(example, framing), key);
  for (int index = 0; index < example.sequences(); ++index) {
    const std::vector<int32_t> sequence = example.Sequence(index);
    const int length = static_cast<int>(sequence.size());
    const int read = length - (example.label ? 0 : 1);
    AddSequence(std::span(sequence).first(read), PromptLength(example, index), key + index, count());
    if (example.label) pooled_rows.push_back(count() - (framing.causal ? 1 : read));
    const Example branch = example.Branch(index);
    for (int next = std::max(1, index == 0 ? 0 : stem); next < length && weight != 0; ++next) {
      if (!(next < stem ? example.supervised[next] : branch.supervised[next - stem])) continue;
      const int place = framing.virtual_tokens + next - 1;
      target_rows.push_back(place < shared_rows ? segments[shared_segment].queries.begin + place
                                                : count() - read + next - 1);
      targets.push_back({sequence[next], weight, smoothing});
    }
  }
}

void Batch::Add(const Adapter* adapter, const Chunk& chunk) {
  const int first_row = count();
  const int first_segment = static_cast<int>(segments.size());
  const Range pooled{static_cast<int>(pooled_rows.size()), static_cast<int>(chunk.pooled_rows.size())};
  const Range scores{members.empty() ? 0 : members.back().scores.end(),
                     pooled.count == 0 ? 0 : pooled.count * adapter->spec().head.weight->rows};
  Member& member = members.emplace_back(Member{
      chunk, adapter, {first_row, chunk.count()}, {target_count(), chunk.target_count()}, pooled, scores});
  for (ops::RowMove& move : member.learned_rows) move.to += first_row;
  for (ops::RowMove& move : member.virtual_rows) move.to += first_row;
  for (ops::RowMove& move : member.copied_rows) move = {move.from + first_row, move.to + first_row};

  ids.append_range(chunk.ids);
  positions.append_range(chunk.positions);
  dropout_keys.append_range(chunk.dropout_keys);
  targets.append_range(chunk.targets);
  for (const int32_t row : chunk.target_rows) target_rows.push_back(first_row + row);
  for (const int32_t row : chunk.pooled_rows) pooled_rows.push_back(first_row + row);
  for (ops::Segment segment : chunk.segments) {
    segment.queries.begin += first_row;
    if (cache == nullptr) segment.keys.begin += first_row;
    if (segment.parent >= 0) segment.parent += first_segment;
    segments.push_back(segment);
  }
}

int RowsOf(const Example& example, const Framing& framing) {
  const int added = framing.added_rows() - (framing.causal && !example.label ? 1 : 0);
  const int repeated = example.stem_length() + added - SharedStemRows(example, framing);
  return example.length() + added + (example.sequences() - 1) * repeated;
}

ChunkPlan PlanChunk(std::span<const Example> examples, int row_limit, const Framing& framing) {
  const int shared = SharedRows(examples, framing);
  const int limit = std::max(row_limit, shared + row_limit / 4);
  size_t count = 0;
  for (int rows = shared; count < examples.size(); ++count) {
    rows += RowsOf(examples[count], framing) - shared;
    if (rows > limit && count > 0) break;
  }
  return {count, shared};
}

Chunk TakeChunk(std::span<const Example>& examples, int row_limit, Framing framing) {
  framing.dropout = false;
  Chunk chunk(framing);
  const ChunkPlan plan = PlanChunk(examples, row_limit, framing);
  chunk.Share(examples[0], plan.shared_rows);
  for (const Example& example : examples.first(plan.examples)) chunk.AddExample(example, 0, 1, 0);
  examples = examples.subspan(plan.examples);
  return chunk;
}

}  // namespace graft
