#include "engine/attention.h"

namespace graft {

Var NormAndRotate(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, const ops::NormWeights& query,
                  const ops::NormWeights& key, const Matrix& angles) {
  const auto run = [=, &tape](bool backward, const Matrix& y) {
    tape.Run(ops::NormAndRotate{qkv.value, shape, query, key, angles, tape.batch().positions, backward, y});
  };
  const Tensor y = tape.pass().NewLike(qkv.value);
  run(false, y);
  return tape.Record(y, qkv.gradient != nullptr, [=, &tape](const Tensor& dy) {
    run(true, dy);
    tape.Accumulate(qkv.gradient, dy);
  });
}

Var Rotate(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, const Matrix& angles) {
  const Range columns = QkvColumns(shape).qk();
  tape.Run(ops::Rotary{qkv.value.Columns(columns), angles, tape.batch().positions});
  return tape.Record(qkv.value, qkv.gradient != nullptr, [=, &tape, sum = qkv.gradient](const Tensor& dy) {
    tape.Run(ops::Rotary{dy.Columns(columns), angles, tape.batch().positions, true});
    tape.Accumulate(sum, dy);
  });
}

Var Attend(Tape& tape, const Var& qkv, const ops::AttentionShape& shape, int layer) {
  const QkvColumns columns(shape);
  const Batch& batch = tape.batch();
  Matrix keys_and_values = qkv.value.Columns(columns.kv());
  if (batch.cache != nullptr) {
    const Matrix& cache = (*batch.cache)[layer];
    std::vector<ops::RowMove> moves;
    for (const auto& segment : batch.segments) {
      for (int row = segment.queries.begin; row < segment.queries.end(); ++row)
        moves.push_back({row, segment.keys.end() - segment.queries.end() + row});
    }
    tape.Run(ops::MoveRows{keys_and_values, moves, cache});
    keys_and_values = cache;
  }
  const Tensor out = tape.pass().New(qkv.value.rows, shape.query_width());
  const Tensor log_sums = tape.pass().NewFloats(qkv.value.rows, shape.heads);
  const ops::Attention forward{.q = qkv.value.Columns(columns.q),
                               .k = keys_and_values.Columns({0, shape.key_width()}),
                               .v = keys_and_values.Columns({shape.key_width(), shape.key_width()}),
                               .segments = batch.segments,
                               .shape = shape,
                               .out = out,
                               .log_sums = log_sums};
  tape.Run(forward);
  return tape.Record(out, qkv.gradient != nullptr,
                     [=, &tape, kept = std::pair(out, log_sums)](const Tensor& d_out) {
                       const Tensor d_qkv = tape.pass().NewLike(qkv.value);
                       tape.Run(ops::AttentionBackward{forward, d_out, d_qkv.Columns(columns.q),
                                                       d_qkv.Columns(columns.k), d_qkv.Columns(columns.v)});
                       tape.Accumulate(qkv.gradient, d_qkv);
                     });
}

}  // namespace graft
