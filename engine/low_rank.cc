#include "engine/low_rank.h"

namespace graft {

LowRankTerms::LowRankTerms(const Pass& pass, int linear, size_t level, const Tensor& x, bool training)
    : site_(linear + (static_cast<int>(level) << 16)) {
  for (const Batch::Member& member : pass.batch.members) {
    if (member.adapter == nullptr || level >= member.adapter->spec().linears[linear].low_rank.size())
      continue;
    const LowRankTerm* layout = &member.adapter->spec().linears[linear].low_rank[level];
    Weight down = member.adapter->Rounded(*layout->parts[0].down);
    down.value.rows = down.gradient.rows = layout->parts.back().ranks.end();
    const bool drops = training && layout->dropout > 0;
    if (drops) dropout_.push_back({member.rows, layout->dropout});
    Tensor& input = drops ? dropped_ : x_;
    if (!input) input = drops ? pass.NewLike(x) : x;
    terms_.push_back({*member.adapter, *layout, down, member.rows, input.Rows(member.rows),
                      pass.New(member.rows.count, down.value.rows)});
  }
  if (empty()) return;
  if (dropped_) pass.device.Run(Dropout(pass, x, dropped_, false));

  std::vector<ops::Product> downs;
  downs.reserve(terms_.size());
  for (const Term& term : terms_) {
    downs.push_back({.a = term.input,
                     .b = term.down.value,
                     .c = term.projected,
                     .transpose_b = true,
                     .scale = term.layout.scale});
  }
  pass.device.Run(ops::Products{downs});
}

void LowRankTerms::Forward(const Matrix& y, const Adder& add) const {
  std::vector<ops::Product> ups;
  for (const Term& term : terms_) {
    for (const LowRankTerm::Part& part : term.layout.parts) {
      ups.push_back({.a = term.projected.Columns(part.ranks),
                     .b = term.adapter.Rounded(*part.up).value,
                     .c = y.Rows(term.rows).Columns(part.outputs),
                     .transpose_b = true,
                     .accumulate = true});
    }
  }
  add(ups);
}

bool LowRankTerms::trains() const {
  return std::ranges::any_of(terms_, [](const Term& term) { return bool{term.down.gradient}; });
}

void LowRankTerms::Backward(const Pass& pass, const Matrix& dy, const Matrix& dx, const Adder& add) const {
  const Tensor d_dropped = dx && dropped_ ? pass.NewLike(dx) : Tensor();
  std::vector<Tensor> d_projections;
  std::vector<ops::Product> ups;
  std::vector<ops::Product> downs;
  std::vector<ops::Product> additions;
  for (const Term& term : terms_) {
    const Matrix d_projected = d_projections.emplace_back(pass.NewLike(term.projected));
    for (const LowRankTerm::Part& part : term.layout.parts) {
      const Matrix d_out = dy.Rows(term.rows).Columns(part.outputs);
      ups.push_back({.a = d_out,
                     .b = term.adapter.Rounded(*part.up).value,
                     .c = d_projected.Columns(part.ranks),
                     .scale = term.layout.scale});
      if (!term.down.gradient) continue;
      ups.push_back({.a = d_out,
                     .b = term.projected.Columns(part.ranks),
                     .c = term.adapter.Rounded(*part.up).gradient,
                     .transpose_a = true,
                     .accumulate = true});
    }
    if (term.down.gradient) {
      downs.push_back({.a = d_projected,
                       .b = term.input,
                       .c = term.down.gradient,
                       .transpose_a = true,
                       .accumulate = true});
    }
    if (!dx) continue;
    const bool drops = term.layout.dropout > 0;
    (drops ? downs : additions)
        .push_back({.a = d_projected,
                    .b = term.down.value,
                    .c = drops ? d_dropped.Rows(term.rows) : dx.Rows(term.rows),
                    .accumulate = !drops});
  }
  if (!ups.empty()) pass.device.Run(ops::Products{ups});
  if (!downs.empty()) pass.device.Run(ops::Products{downs});
  if (dx) add(additions);
  if (d_dropped) pass.device.Run(Dropout(pass, d_dropped, dx, true));
}

ops::Dropout LowRankTerms::Dropout(const Pass& pass, const Matrix& from, const Matrix& to,
                                   bool accumulate) const {
  return {.x = from,
          .y = to,
          .ranges = dropout_,
          .row_keys = pass.batch.dropout_keys,
          .site = site_,
          .accumulate = accumulate};
}

}  // namespace graft
