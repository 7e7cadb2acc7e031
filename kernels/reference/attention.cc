#include "kernels/reference/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace graft::reference {
namespace {

// One head of one query, and how much it attends to each key that it sees.
struct Query {
  int row, head;
  int column, key_column;  // Where the head starts in q, and in k and v.
  std::vector<int> key_rows;
  std::vector<double> weights;
  double log_sum = 0;
};

std::vector<int> VisibleKeyRows(const ops::Attention& op, int segment, int position) {
  std::vector<int> rows;
  for (int index = segment; index >= 0; index = op.segments[index].parent) {
    const ops::Segment& seen = op.segments[index];
    for (int key = 0; key < seen.keys.count; ++key) {
      const int distance = position - (seen.position + key);
      if (index == segment && seen.causal && distance < 0) continue;
      if (op.shape.window > 0 && distance >= op.shape.window) continue;
      rows.push_back(seen.keys.begin + key);
    }
  }
  return rows;
}

// The dot product of the query's head in `queries` with a key's head in `keys`.
double HeadDot(const Query& query, const Matrix& queries, const Matrix& keys, int key_row, int head_size) {
  double sum = 0;
  for (int i = 0; i < head_size; ++i) {
    sum += double{queries.Get(query.row, query.column + i)} * keys.Get(key_row, query.key_column + i);
  }
  return sum;
}

void Softmax(const ops::Attention& op, Query& query) {
  for (const int key_row : query.key_rows) {
    query.weights.push_back(HeadDot(query, op.q, op.k, key_row, op.shape.head_size) * op.shape.scale);
  }
  const double largest = std::ranges::max(query.weights);
  double sum = 0;
  for (const double score : query.weights) sum += std::exp(score - largest);
  query.log_sum = largest + std::log(sum);
  for (double& weight : query.weights) weight = std::exp(weight - query.log_sum);
}

template <typename Visit>
void ForEachQuery(const ops::Attention& op, Visit visit) {
  for (int index = 0; index < std::ssize(op.segments); ++index) {
    const ops::Segment& segment = op.segments[index];
    for (int i = 0; i < segment.queries.count; ++i) {
      for (int head = 0; head < op.shape.heads; ++head) {
        Query query{.row = segment.queries.begin + i,
                    .head = head,
                    .column = head * op.shape.head_size,
                    .key_column = head / op.shape.group() * op.shape.head_size,
                    .key_rows = VisibleKeyRows(op, index, segment.first_query_position() + i)};
        Softmax(op, query);
        visit(query);
      }
    }
  }
}

// Writes the query's head of `out` as the sum of the visible rows of `values`, times `weights`.
void MixRows(const Query& query, const std::vector<double>& weights, const Matrix& values, int head_size,
             const Matrix& out) {
  for (int i = 0; i < head_size; ++i) {
    double sum = 0;
    for (size_t key = 0; key < weights.size(); ++key) {
      sum += weights[key] * values.Get(query.key_rows[key], query.key_column + i);
    }
    out.Set(query.row, query.column + i, static_cast<float>(sum));
  }
}

}  // namespace

void Attend(const ops::Attention& op) {
  ForEachQuery(op, [&](const Query& query) {
    MixRows(query, query.weights, op.v, op.shape.head_size, op.out);
    op.log_sums.Set(query.row, query.head, static_cast<float>(query.log_sum));
  });
}

void AttendBackward(const ops::AttentionBackward& op) {
  const ops::Attention& forward = op.forward;
  const int head_size = forward.shape.head_size;
  std::vector dk(op.dk.rows, std::vector<double>(op.dk.columns));
  std::vector dv = dk;
  ForEachQuery(forward, [&](const Query& query) {
    double mean = 0;  // Of the gradients of the weights, weighted.
    for (int i = query.column; i < query.column + head_size; ++i) {
      mean += double{op.d_out.Get(query.row, i)} * forward.out.Get(query.row, i);
    }
    std::vector<double> d_scores;
    for (size_t key = 0; key < query.key_rows.size(); ++key) {
      const int key_row = query.key_rows[key];
      const double d_weight = HeadDot(query, op.d_out, forward.v, key_row, head_size);
      const double d_score = query.weights[key] * (d_weight - mean) * forward.shape.scale;
      d_scores.push_back(
          op.dq.type == Type::kFloat32 ? d_score : static_cast<float>(BFloat16(static_cast<float>(d_score))));
      for (int i = 0; i < head_size; ++i) {
        dk[key_row][query.key_column + i] += d_scores[key] * forward.q.Get(query.row, query.column + i);
        dv[key_row][query.key_column + i] += query.weights[key] * op.d_out.Get(query.row, query.column + i);
      }
    }
    MixRows(query, d_scores, forward.k, head_size, op.dq);
  });
  for (int row = 0; row < op.dk.rows; ++row) {
    for (int column = 0; column < op.dk.columns; ++column) {
      op.dk.Set(row, column, static_cast<float>(dk[row][column]));
      op.dv.Set(row, column, static_cast<float>(dv[row][column]));
    }
  }
}

}  // namespace graft::reference
