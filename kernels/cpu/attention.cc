// Attention, some heads of one tree of segments at a time. Going forward, a block of queries meets all the
// keys that it can see at once, so memory is linear in the length and the softmax needs no rescaling. Going
// backward the softmax's sums are known, so it meets them in slices that stay in the cache. The products'
// factors have the type W, and all else is float32.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include <cmath>
#include <vector>

#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/processor.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::cpu::HWY_NAMESPACE {
namespace {

constexpr int kQueryBlock = 48;
constexpr int kKeySlice = 128;

// Hands out a thread's working memory, in rows of whole vectors. Destroying it takes all of that back.
class Workspace {
 public:
  // The rows are an odd number of cache lines apart when long, or a column would fall into one cache set.
  Matrix Take(Type type, int rows, int columns) {
    thread_local std::array<Scratch, 18> pieces;
    const int line = kPanelPadding * DepthPerWord(type);
    const int64_t stride = int64_t{DivideUp(columns, line) | (columns > 128 ? 1 : 0)} * line;
    return {pieces.at(taken_++).Get<std::byte>(rows * stride * SizeOf(type)), type, rows, columns, stride};
  }

  Panel TakePanel(Type type, int depth, int columns) {
    const Matrix words = Take(Type::kFloat32, DivideUp(depth, DepthPerWord(type)), columns);
    return {words.Row<uint32_t>(0), words.stride};
  }

 private:
  size_t taken_ = 0;
};

Type FactorType(const ops::Attention& op) {
  return MultipliesInPanels(op.q.type) ? op.q.type : Type::kFloat32;
}

Matrix HeadOf(const Matrix& all, int head, int size) { return all.Columns({head * size, size}); }

void CopyRows(const Matrix& from, const Matrix& to) {
  WithType(from.type, [&]<typename From>(From) {
    WithType(to.type, [&]<typename To>(To) {
      for (int row = 0; row < from.rows; ++row) Convert(from.Row<From>(row), from.columns, to.Row<To>(row));
    });
  });
}

// The rows themselves if they have the type of `room`, or else a copy there.
Matrix Staged(const Matrix& rows, const Matrix& room) {
  if (rows.type == room.type) return rows;
  CopyRows(rows, room);
  return room.Rows({0, rows.rows});
}

void Multiply(Type factors, const Term& term, const Matrix& c, bool accumulate = false) {
  Compute({.factors = factors, .terms = {&term, 1}, .addend = accumulate ? c : Matrix(), .c = c});
}

// One head of a lineage's keys or values, as right-hand factors.
class Packed {
 public:
  Packed(const Matrix& head, Type type, int capacity, Workspace& workspace)
      : head_(head),
        rows_(workspace.Take(type, capacity, head.columns)),
        plain_(workspace.TakePanel(type, capacity, head.columns)),
        transposed_(workspace.TakePanel(type, head.columns, capacity + kPanelPadding)) {}

  // Packs all but the first `kept`, in the forms that are wanted.
  void Load(const Lineage& lineage, int kept, bool plain, bool transposed) const {
    const int first = kept / 2 * 2;
    const Range places{first, lineage.count() - first};
    lineage.ForEachRun(
        places, [&](Range rows, int place) { CopyRows(head_.Rows(rows), rows_.Rows({place, rows.count})); });
    if (plain) Pack(rows_.Rows(places), false, Plain(first));
    if (transposed) Pack(rows_.Rows(places), true, Transposed(first));
  }

  // From an even place on.
  Panel Plain(int place) const { return plain_.From(place / DepthPerWord(rows_.type), 0); }
  Panel Transposed(int place) const { return transposed_.From(0, place); }

 private:
  Matrix head_, rows_;
  Panel plain_, transposed_;
};

// Some queries of a segment and the keys that they see between them.
struct Block {
  Block(const Lineage& all, int first_query)
      : lineage(all),
        first(first_query),
        rows{all.segment().queries.begin + first, std::min(kQueryBlock, all.segment().queries.count - first)},
        seen(all.Visible(first, first + rows.count - 1)) {
    seen = {seen.begin / 2 * 2, seen.count + seen.begin % 2};
  }

  Matrix PartOf(const Matrix& scores) const { return scores.Rows({0, rows.count}).Columns({0, seen.count}); }

  // The part of a row of scores that query `i` of the block sees.
  Range VisibleTo(int i) const {
    const Range visible = lineage.Visible(first + i, first + i);
    const auto place = [&](int key) { return std::clamp(key - seen.begin, 0, seen.count); };
    return {place(visible.begin), place(visible.end()) - place(visible.begin)};
  }

  // Zeroes the rest of the row, and perhaps a vector past its end.
  template <typename W>
  HWY_INLINE void Mask(Range visible, W* weights) const {
    std::fill_n(weights, visible.begin, W{});
    for (int i = visible.end(); i < seen.count; i += kLanes) Write(Splat(0), weights + i);
  }

  const Lineage& lineage;
  int first;
  Range rows, seen;
};

// Writes weights that are not yet divided by their sum, which it returns. It may write a vector past the end.
template <typename W>
HWY_INLINE float Weigh(const float* scores, int count, float scale, W* weights, float& log_sum) {
  const float shift = LargestOf(scores, count) * scale;
  Floats sums = Splat(0);
  ForEachVector(count, [&](int i, auto lanes) {
    const Floats weight = Keep(Exp(hn::MulSub(Read(scores + i), Splat(scale), Splat(shift))), lanes);
    Write(weight, weights + i);
    sums = sums + weight;
  });
  const float sum = Total(sums) + 0 * shift;  // Keeps a NaN.
  log_sum = shift + std::log(sum);
  return sum;
}

// One query on a root's keys, as in generation. Copying and transposing them would take longer than this.
template <typename T, typename W>
void AttendOnce(const ops::Attention& op, const ops::Segment& segment, int head) {
  const int size = op.shape.head_size;
  const int count = op.shape.window == 0 ? segment.keys.count : std::min(segment.keys.count, op.shape.window);
  const Range seen{segment.keys.end() - count, count};
  const Matrix keys = HeadOf(op.k.Rows(seen), head / op.shape.group(), size);
  const Matrix values = HeadOf(op.v.Rows(seen), head / op.shape.group(), size);
  Workspace workspace;
  auto* query = workspace.Take(Type::kFloat32, 1, size).Row<float>(0);
  auto* scores = workspace.Take(Type::kFloat32, 1, count + kLanes).Row<float>(0);
  auto* mixed = workspace.Take(Type::kFloat32, 1, size).Row<float>(0);
  ForEachVector(size, [&](int i, auto lanes) {
    Write(Read(op.q.Row<T>(segment.queries.begin) + head * size + i, lanes), query + i);
    Write(Splat(0), mixed + i);
  });
  for (int key = 0; key < count; ++key) {
    Floats products = Splat(0);
    ForEachVector(size, [&](int i, auto lanes) {
      products = hn::MulAdd(Read(keys.Row<T>(key) + i, lanes), Read(query + i), products);
    });
    scores[key] = Total(products);
  }
  auto* weights = workspace.Take(Type::kFloat32, 1, count + kLanes).Row<W>(0);
  const float sum =
      Weigh(scores, count, op.shape.scale, weights, op.log_sums.Row<float>(segment.queries.begin)[head]);
  for (int key = 0; key < count; ++key) {
    const Floats weight = Splat(static_cast<float>(weights[key]) / sum);
    ForEachVector(size, [&](int i, auto lanes) {
      Write(hn::MulAdd(Read(values.Row<T>(key) + i, lanes), weight, Read(mixed + i)), mixed + i);
    });
  }
  Convert(mixed, size, op.out.Row<T>(segment.queries.begin) + head * size);
}

// What a task has in both directions.
struct Tree {
  Tree(const ops::Attention& whole, const AttentionTask& own, bool is_backward)
      : op(whole),
        task(own),
        backward(is_backward),
        type(FactorType(op)),
        size(op.shape.head_size),
        capacity(CountKeys()),
        lineage(op),
        keys(HeadOf(op.k, task.key_head, size), type, capacity, workspace),
        values(HeadOf(op.v, task.key_head, size), type, capacity, workspace),
        queries(workspace.Take(type, kQueryBlock, size)),
        scores(TakeScores(Type::kFloat32)),
        weights(TakeScores(type)) {}

  int CountKeys() const {
    int count = 0;
    for (const ops::Segment& segment : op.segments.subspan(task.segments.begin, task.segments.count))
      count += segment.keys.count;
    return count;
  }

  Matrix TakeScores(Type of) {
    return workspace.Take(of, kQueryBlock, (backward ? kKeySlice : capacity) + kLanes);
  }

  void Score(const Block& block, const Matrix& q) const {
    Multiply(type, {Factor::Plain(q), keys.Transposed(block.seen.begin), size}, block.PartOf(scores));
  }

  // Calls visit(W(), head, block, its queries).
  void ForEachBlock(const auto& visit) {
    int dealt = 0;
    for (int index = task.segments.begin; index < task.segments.end(); ++index) {
      const int kept = lineage.MoveTo(index);
      keys.Load(lineage, kept, backward, true);
      values.Load(lineage, kept, !backward, backward);
      for (int first = 0; first < lineage.segment().queries.count; first += kQueryBlock) {
        const Block block(lineage, first);
        for (int head = task.key_head * op.shape.group(); head < (task.key_head + 1) * op.shape.group();
             ++head) {
          if (dealt++ % task.shares != task.share) continue;
          const Matrix q = Staged(HeadOf(op.q.Rows(block.rows), head, size), queries);
          WithType(type, [&](auto zero) { visit(zero, head, block, q); });
        }
      }
    }
  }

  const ops::Attention& op;
  const AttentionTask& task;
  bool backward;
  Type type;
  int size, capacity;
  Workspace workspace;
  Lineage lineage;
  Packed keys, values;
  Matrix queries, scores, weights;
};

void Attend(const ops::Attention& op, const AttentionTask& task) {
  const ops::Segment& root = op.segments[task.segments.begin];
  if (task.segments.count == 1 && root.queries.count == 1) {
    for (int i = 0; i < op.shape.group(); ++i)
      WithType(op.k.type, [&]<typename T>(T) {
        WithType(FactorType(op),
                 [&]<typename W>(W) { AttendOnce<T, W>(op, root, task.key_head * op.shape.group() + i); });
      });
    return;
  }
  Tree tree(op, task, false);
  const Matrix room = tree.workspace.Take(Type::kFloat32, kQueryBlock, tree.size);
  tree.ForEachBlock([&]<typename W>(W, int head, const Block& block, const Matrix& q) {
    tree.Score(block, q);
    std::array<float, kQueryBlock> sums;
    for (int i = 0; i < block.rows.count; ++i) {
      const Range visible = block.VisibleTo(i);
      W* weights = tree.weights.Row<W>(i);
      sums[i] = Weigh(tree.scores.Row<float>(i) + visible.begin, visible.count, op.shape.scale,
                      weights + visible.begin, op.log_sums.Row<float>(block.rows.begin + i)[head]);
      block.Mask(visible, weights);
    }
    const Matrix mixed = room.Rows({0, block.rows.count});
    Multiply(tree.type, {Factor::Plain(tree.weights), tree.values.Plain(block.seen.begin), block.seen.count},
             mixed);
    const Matrix out = HeadOf(op.out.Rows(block.rows), head, tree.size);
    WithType(out.type, [&]<typename T>(T) {
      for (int i = 0; i < out.rows; ++i) {
        const Floats share = Splat(1 / sums[i]);
        ForEachVector(out.columns, [&](int j, auto lanes) {
          Write(Read(mixed.Row<float>(i) + j) * share, out.Row<T>(i) + j, lanes);
        });
      }
    });
  });
}

HWY_INLINE float RowDot(const Matrix& a, const Matrix& b, int row) {
  Floats products = Splat(0);
  WithType(a.type, [&]<typename T>(T) {
    ForEachVector(a.columns, [&](int i, auto lanes) {
      products = hn::MulAdd(Read(a.Row<T>(row) + i, lanes), Read(b.Row<T>(row) + i, lanes), products);
    });
  });
  return Total(products);
}

// The softmax's weights again, and the gradient of its scores. It may write a vector past the end.
template <typename W>
HWY_INLINE void WeighBackward(Range keys, const float* scores, const float* d_weights, float scale,
                              float log_sum, float mean, W* weights, W* d_scores) {
  for (int i = keys.begin; i < keys.end(); i += kLanes) {
    const Floats weight = Exp(hn::MulSub(Read(scores + i), Splat(scale), Splat(log_sum)));
    Write(weight, weights + i);
    Write(weight * hn::MulSub(Read(d_weights + i), Splat(scale), Splat(mean * scale)), d_scores + i);
  }
}

// Writes dq for the task's queries, and adds their share of the other gradients to float32 `dk` and `dv`.
void AttendBackward(const ops::AttentionBackward& op, const AttentionTask& task, const Matrix& dk,
                    const Matrix& dv) {
  Tree tree(op.forward, task, true);
  const Type type = tree.type;
  const int size = tree.size;
  const Matrix room = tree.workspace.Take(type, kQueryBlock, size);
  const Matrix dq = tree.workspace.Take(Type::kFloat32, kQueryBlock, size);
  const Matrix d_weights = tree.TakeScores(Type::kFloat32);
  const Matrix d_scores = tree.TakeScores(type);
  const Panel left = tree.workspace.TakePanel(type, kQueryBlock, kKeySlice);
  const Panel q_panel = tree.workspace.TakePanel(type, kQueryBlock, size);
  const Panel d_out_panel = tree.workspace.TakePanel(type, kQueryBlock, size);
  const auto add_transposed = [&](const Block& slice, const Matrix& a, Panel b, const Matrix& sums) {
    const Panel columns = type == Type::kFloat32 ? Panel{a.Row<uint32_t>(0), a.stride} : left;
    if (type != Type::kFloat32) Pack(slice.PartOf(a), false, left);
    tree.lineage.ForEachRun(slice.seen, [&](Range rows, int place) {
      Multiply(type, {Factor::Transposed(columns.From(0, place - slice.seen.begin)), b, slice.rows.count},
               sums.Rows(rows), true);
    });
  };

  tree.ForEachBlock([&]<typename W>(W, int head, const Block& block, const Matrix& q) {
    const auto own = [&](const Matrix& all) { return HeadOf(all.Rows(block.rows), head, size); };
    const Matrix d_out = Staged(own(op.d_out), room);
    Pack(q, false, q_panel);
    Pack(d_out, false, d_out_panel);
    std::array<float, kQueryBlock> means;
    for (int i = 0; i < q.rows; ++i) means[i] = RowDot(own(op.forward.out), own(op.d_out), i);

    Block slice = block;
    for (int first = block.seen.begin; first < block.seen.end(); first += kKeySlice) {
      slice.seen = {first, std::min(kKeySlice, block.seen.end() - first)};
      tree.Score(slice, q);
      Multiply(type, {Factor::Plain(d_out), tree.values.Transposed(first), size}, slice.PartOf(d_weights));
      for (int i = 0; i < q.rows; ++i) {
        const Range visible = slice.VisibleTo(i);
        WeighBackward(visible, tree.scores.Row<float>(i), d_weights.Row<float>(i), op.forward.shape.scale,
                      op.forward.log_sums.Row<float>(block.rows.begin + i)[head], means[i],
                      tree.weights.Row<W>(i), d_scores.Row<W>(i));
        slice.Mask(visible, tree.weights.Row<W>(i));
        slice.Mask(visible, d_scores.Row<W>(i));
      }
      const Term term{Factor::Plain(d_scores), tree.keys.Plain(first), slice.seen.count};
      Compute({.factors = type,
               .terms = {&term, 1},
               .addend = first == block.seen.begin ? Matrix() : dq,
               .c = slice.seen.end() == block.seen.end() ? own(op.dq) : dq.Rows({0, q.rows})});
      add_transposed(slice, d_scores, q_panel, dk);
      add_transposed(slice, tree.weights, d_out_panel, dv);
    }
  });
}

}  // namespace

void Attention(const ops::Attention& op) {
  const std::vector<AttentionTask> tasks = PlanTasks(op);
  ParallelTasks(std::ssize(tasks), [&](int64_t index) { Attend(op, tasks[index]); });
}

void AttentionBackward(const ops::AttentionBackward& op) {
  const ops::AttentionShape& shape = op.forward.shape;
  const std::vector<AttentionTask> tasks = PlanTasks(op.forward);
  // Each task sums into rows of its own, [key head][share][key row][dk, dv]. The shares are then added in
  // order.
  thread_local Scratch scratch;
  const int padded = RoundUp(shape.head_size, kLanes);
  const int shares = SharesOfLongTree(shape);
  const int rows = shape.heads / shape.group() * shares * op.dk.rows;
  const Matrix partial =
      Matrix::Dense(scratch.Get<float>(int64_t{2} * padded * rows), Type::kFloat32, rows, 2 * padded);
  const auto sums_of = [&](const AttentionTask& task, int share) {
    return partial.Rows({(task.key_head * shares + share) * op.dk.rows, op.dk.rows});
  };
  const auto segments_of = [&](const AttentionTask& task) {
    return op.forward.segments.subspan(task.segments.begin, task.segments.count);
  };
  const Range dk{0, shape.head_size};
  const Range dv{padded, shape.head_size};

  ParallelTasks(std::ssize(tasks), [&](int64_t index) {
    const AttentionTask& task = tasks[index];
    const Matrix sums = sums_of(task, task.share);
    for (const ops::Segment& segment : segments_of(task))
      std::fill(sums.Row<float>(segment.keys.begin), sums.Row<float>(segment.keys.end()), 0.0F);
    AttendBackward(op, task, sums.Columns(dk), sums.Columns(dv));
  });
  ParallelTasks(std::ssize(tasks), [&](int64_t index) {
    const AttentionTask& task = tasks[index];
    for (const ops::Segment& segment : segments_of(task)) {
      const auto border = [&](int share) {
        return segment.keys.begin + segment.keys.count * share / task.shares;
      };
      const Range keys{border(task.share), border(task.share + 1) - border(task.share)};
      const Matrix total = sums_of(task, 0).Rows(keys);
      for (int share = 1; share < task.shares; ++share) {
        const float* from = sums_of(task, share).Row<float>(keys.begin);
        for (float *to = total.Row<float>(0), *end = total.Row<float>(total.rows); to < end;
             to += kLanes, from += kLanes)
          Write(Read(to) + Read(from), to);
      }
      CopyRows(total.Columns(dk), HeadOf(op.dk.Rows(keys), task.key_head, shape.head_size));
      CopyRows(total.Columns(dv), HeadOf(op.dv.Rows(keys), task.key_head, shape.head_size));
    }
  });
}

}  // namespace graft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::cpu {

HWY_EXPORT(Attention);
void Execute(const ops::Attention& op) { HWY_DYNAMIC_DISPATCH(Attention)(op); }

HWY_EXPORT(AttentionBackward);
void Execute(const ops::AttentionBackward& op) { HWY_DYNAMIC_DISPATCH(AttentionBackward)(op); }

}  // namespace graft::cpu
#endif
