#include "engine/sites.h"

#include "engine/adapter.h"
#include "engine/attention.h"
#include "engine/linear.h"

namespace graft {
namespace {

// Replaces the rows of x of each member for which wanted(its spec) holds with change(member, its rows of x,
// its rows of `other`).
Var ForMembers(Tape& tape, const Var& x, const Var& other, const auto& wanted, const auto& change) {
  std::vector<Range> pieces;
  std::vector<const Batch::Member*> owners;
  for (const Batch::Member& member : tape.batch().members) {
    const bool changes = member.adapter != nullptr && wanted(member.adapter->spec());
    if (changes || owners.empty() || owners.back() != nullptr) {
      pieces.push_back({member.rows.begin, 0});
      owners.push_back(changes ? &member : nullptr);
    }
    pieces.back().count += member.rows.count;
  }
  if (owners.size() == 1 && owners[0] == nullptr) return x;
  std::vector<Var> parts = tape.Split(x, pieces);
  const std::vector<Var> others = other.value ? tape.Split(other, pieces) : std::vector<Var>(pieces.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (owners[i] != nullptr) parts[i] = change(*owners[i], parts[i], others[i]);
  }
  return tape.Join(parts);
}

// `bias` is the frozen one that is already in x, if any.
Var WithRescalings(Tape& tape, const Var& x, const float* bias, const auto& rescalings_of) {
  const auto change = [&](const Batch::Member& member, Var rows, const Var&) {
    const Adapter& adapter = *member.adapter;
    const auto weight = [&](const Slot* slot) { return slot == nullptr ? Weight() : adapter.Exact(*slot); };
    for (const Rescaling& rescaling : rescalings_of(adapter.spec())) {
      std::vector<ColumnWeights> changes;
      for (const ColumnChange& each : rescaling) {
        const Matrix center = Matrix::Dense(const_cast<float*>(bias), Type::kFloat32, 1, x.value.columns);
        changes.push_back({each.columns, weight(each.factor), weight(each.shift),
                           each.keeps_bias && center ? center.Columns(each.columns) : Matrix()});
      }
      rows = Rescale(tape, rows, changes);
    }
    return rows;
  };
  return ForMembers(
      tape, x, {}, [&](const AdapterSpec& spec) { return !rescalings_of(spec).empty(); }, change);
}

}  // namespace

Var Sites::Embed() const {
  Var h = Scale(tape, tape.Lookup(model.embedding(), tape.batch().ids), model.spec().embedding_scale);
  for (const Batch::Member& member : tape.batch().members) {
    if (!member.learned_rows.empty()) {
      const Var learned = Read(tape, member.adapter->Exact(*member.adapter->spec().head.tokens));
      h = Insert(tape, h, {0, h.value.columns}, member.learned_rows, learned);
    }
    if (member.virtual_rows.empty()) continue;
    const Var table = member.adapter->spec().virtual_tokens->Embeddings(tape, *member.adapter);
    if (table.value) h = Insert(tape, h, {0, h.value.columns}, member.virtual_rows, table);
  }
  return h;
}

Var Sites::Linear(const Var& x, int index) const {
  const FrozenLinear& linear = model.linear(index);
  const Var input = WithRescalings(
      tape, x, nullptr, [&](const AdapterSpec& spec) -> auto& { return spec.linears[index].inputs; });
  return WithRescalings(tape, Multiply(tape, input, linear, index), linear.bias,
                        [&](const AdapterSpec& spec) -> auto& { return spec.linears[index].outputs; });
}

Var Sites::Norm(const Var& x, int index) const {
  return WithRescalings(tape, tape.Norm(x, model.norm(index)), model.norm(index).bias,
                        [&](const AdapterSpec& spec) -> auto& { return spec.norms[index]; });
}

Var Sites::Attention(Var qkv, int layer) const {
  const LayerSpec& spec = model.spec().layers[layer];
  if (spec.rotary) {
    const Matrix angles = model.rotary_angles(*spec.rotary);
    qkv = spec.query_norm && spec.key_norm
              ? NormAndRotate(tape, qkv, spec.shape, model.norm(*spec.query_norm), model.norm(*spec.key_norm),
                              angles)
              : Rotate(tape, qkv, spec.shape, angles);
  }
  const Range columns = QkvColumns(spec.shape).kv();
  for (const Batch::Member& member : tape.batch().members) {
    if (!member.copied_rows.empty()) qkv = Insert(tape, qkv, columns, member.copied_rows, {});
    if (member.virtual_rows.empty()) continue;
    const Var table = member.adapter->spec().virtual_tokens->KeysAndValues(tape, *member.adapter, layer);
    if (table.value) qkv = Insert(tape, qkv, columns, member.virtual_rows, table);
  }
  return Attend(tape, qkv, spec.shape, layer);
}

Var Sites::Hooked(Place place, const Var& output, const Var& input) const {
  const auto change = [&](const Batch::Member& member, Var rows, const Var& input_rows) {
    for (const Method* method : member.adapter->spec().hooks.at(place))
      rows = method->Change({tape, model, *member.adapter, member, place, input_rows, rows});
    return rows;
  };
  return ForMembers(
      tape, output, input, [&](const AdapterSpec& spec) { return spec.hooks.contains(place); }, change);
}

}  // namespace graft
