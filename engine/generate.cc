#include "engine/generate.h"

#include <algorithm>

#include "common/text.h"
#include "kernels/parallel_tasks.h"

namespace graft {
namespace {

// Enough sequences to share the decoding of the weights, in a cache of modest size.
constexpr int kSequenceLimit = 128;
constexpr size_t kCacheLimitBytes = size_t{1} << 30;

// One request. Each beam has a slot: a run of the cache's rows that holds its whole sequence.
class Strand {
 public:
  Strand(const Request& request, Decoding decoding, const ModelSpec& model, int first_row)
      : request_(request),
        framing_(FramingOf(request.adapter, model)),
        first_row_(first_row),
        prompt_rows_(framing_.added_rows() + static_cast<int>(request.prompt.size())),
        search_(Bounded(decoding, model), request.end_tokens, request.key),
        slot_rows_(prompt_rows_ + Bounded(decoding, model).max_new_tokens),
        has_prompt_(decoding.beams) {
    has_prompt_[0] = true;
  }

  const Adapter* adapter() const { return request_.adapter; }
  const Framing& framing() const { return framing_; }
  Search& search() { return search_; }
  int end_row() const { return first_row_ + slot_rows_ * static_cast<int>(has_prompt_.size()); }
  int unread_rows() const { return segment_ ? 0 : prompt_rows_; }

  // The prompt, or each beam's newest token.
  void AddTo(Chunk& chunk) {
    if (!segment_) {
      chunk.AddSequence(request_.prompt, static_cast<int>(request_.prompt.size()), 0, first_row_);
      chunk.target_rows.push_back(chunk.count() - 1);
      segment_ = chunk.segments.back();
      return;
    }
    ++segment_->keys.count;
    for (size_t i = 0; i < slots_.size(); ++i) {
      ops::Segment segment = *segment_;
      segment.keys.begin += slots_[i] * slot_rows_;
      chunk.AddSegment(std::span(search_.beams()[i].ids).last(1), segment);
      chunk.target_rows.push_back(chunk.count() - 1);
    }
  }

  // After the search has advanced. A beam's first child keeps its slot, and the others get copies: adds the
  // cache's rows to copy.
  void FollowBeams(std::vector<ops::RowMove>& copies) {
    const std::vector<int> before = std::exchange(slots_, {});
    std::vector<bool> taken(has_prompt_.size());
    for (const Search::Beam& beam : search_.beams()) {
      slots_.push_back(taken[before[beam.parent]] ? -1 : before[beam.parent]);
      taken[before[beam.parent]] = true;
    }
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i] >= 0) continue;
      slots_[i] = static_cast<int>(std::find(taken.begin(), taken.end(), false) - taken.begin());
      const int first = first_row_ + (has_prompt_[slots_[i]] ? prompt_rows_ : 0);
      taken[slots_[i]] = has_prompt_[slots_[i]] = true;
      const int parent_slot = before[search_.beams()[i].parent];
      for (int row = first; row < segment_->keys.end(); ++row)
        copies.push_back({row + parent_slot * slot_rows_, row + slots_[i] * slot_rows_});
    }
  }

 private:
  Decoding Bounded(Decoding decoding, const ModelSpec& model) const {
    const int room = model.context - framing_.virtual_tokens - static_cast<int>(request_.prompt.size()) + 1;
    decoding.max_new_tokens = std::min(decoding.max_new_tokens, room);
    return decoding;
  }

  const Request& request_;
  Framing framing_;
  int first_row_, prompt_rows_;
  Search search_;
  int slot_rows_;
  std::vector<bool> has_prompt_;         // For each slot.
  std::vector<int> slots_ = {0};         // For each beam.
  std::optional<ops::Segment> segment_;  // The newest, as it is in slot 0.
};

// `logits` has a row for each of their beams. The host's cores share the work, which takes longer than a
// GPU's pass.
void AdvanceAll(std::span<Strand* const> strands, std::span<float> logits, size_t vocabulary) {
  std::vector<std::span<float>> shares;
  for (Strand* strand : strands) {
    const size_t count = strand->search().beams().size() * vocabulary;
    shares.push_back(std::exchange(logits, logits.subspan(count)).first(count));
  }
  ParallelTasks(std::ssize(strands), [&](int64_t i) { strands[i]->search().Advance(shares[i]); });
}

// One token for every strand that is under way, and the first for as many others as a pass has room for.
// Returns false if all have ended.
bool Step(Executor& executor, std::span<Strand> strands, const DecodingCache& cache, std::span<float> logits,
          const TokenWatcher& watch) {
  std::vector<Strand*> chosen;
  std::vector<std::pair<const Adapter*, Chunk>> chunks;
  int unread = 0;
  for (Strand& strand : strands) {
    if (strand.search().beams().empty()) continue;
    if (unread > 0 && unread + strand.unread_rows() > executor.device().row_limits().pass) break;
    unread += strand.unread_rows();
    if (chunks.empty() || chunks.back().first != strand.adapter())
      chunks.emplace_back(strand.adapter(), strand.framing());
    strand.AddTo(chunks.back().second);
    chosen.push_back(&strand);
  }
  if (chosen.empty()) return false;
  Batch batch;
  batch.cache = &cache;
  for (const auto& [adapter, chunk] : chunks) batch.Add(adapter, chunk);
  const Matrix on_device = executor.Logits(batch);
  executor.device().Download(on_device.data, sizeof(float) * on_device.rows * on_device.columns,
                             logits.data());
  AdvanceAll(chosen, logits, on_device.columns);

  std::vector<ops::RowMove> copies;
  for (Strand* strand : chosen) {
    Search& search = strand->search();
    if (watch && !search.beams().empty() && !watch(search.beams()[0].ids)) search.Stop();
    strand->FollowBeams(copies);
  }
  for (const Matrix& layer : cache) executor.device().Run(ops::MoveRows{layer, copies, layer});
  return true;
}

size_t CacheRowBytes(const ModelSpec& model, Type type) {
  size_t bytes = 0;
  for (const LayerSpec& layer : model.layers) bytes += size_t{2} * layer.shape.key_width() * SizeOf(type);
  return bytes;
}

}  // namespace

size_t CacheBytesWanted(const ModelSpec& model, Type type) {
  return std::min(kCacheLimitBytes, CacheRowBytes(model, type) * kSequenceLimit * model.context);
}

std::vector<Continuation> Generate(Executor& executor, std::span<const Request> requests,
                                   const Decoding& decoding, const TokenWatcher& watch,
                                   const ContinuationWatcher& ended) {
  const ModelSpec& model = executor.model().spec();
  const Type type = executor.device().compute_type();
  const size_t row_bytes = CacheRowBytes(model, type);
  const size_t limit = executor.memory_limit();

  std::vector<Continuation> results;
  while (results.size() < requests.size()) {
    std::vector<Strand> strands;
    int rows = 0;
    for (const Request& request : requests.subspan(results.size())) {
      Strand strand(request, decoding, model, rows);
      const bool fits = std::ssize(strands) * decoding.beams < kSequenceLimit &&
                        strand.end_row() * row_bytes <= std::min(kCacheLimitBytes, limit / 2);
      if (!fits && !strands.empty()) break;
      rows = strands.emplace_back(std::move(strand)).end_row();
    }
    if (rows * row_bytes > limit / 2) {
      throw OutOfMemory("one input needs {} for its keys and values. Lower --beams or --max-new-tokens.",
                        ByteSize(rows * row_bytes));
    }
    executor.SetMemoryLimit(limit - rows * row_bytes);
    std::vector<Buffer> buffers;
    DecodingCache cache;
    for (const LayerSpec& layer : model.layers) {
      const int columns = 2 * layer.shape.key_width();
      buffers.push_back(executor.device().Allocate(static_cast<size_t>(rows) * columns * SizeOf(type)));
      cache.push_back(Matrix::Dense(buffers.back().get(), type, rows, columns));
    }
    const size_t logit_count = strands.size() * decoding.beams * model.vocabulary;
    const Buffer logits = executor.device().AllocateOnHost(logit_count * sizeof(float));
    while (Step(executor, strands, cache, {As<float>(logits), logit_count},
                decoding.beams == 1 ? watch : nullptr))
      continue;
    for (Strand& strand : strands) {
      results.push_back(strand.search().result());
      if (ended) ended(results.back());
    }
  }
  executor.SetMemoryLimit(limit);
  return results;
}

}  // namespace graft
