#include "engine/models/transformer.h"

#include "engine/needed_rows.h"
#include "engine/sites.h"

namespace graft {
namespace {

// A residual step on h is Enter, what happens between its two linears, and Leave.
Var Enter(const Sites& sites, const SublayerSpec& spec, const Var& h) {
  return sites.Linear(sites.model.spec().post_norm ? h : sites.Norm(h, spec.norm), spec.in);
}

Var Leave(const Sites& sites, Place place, const SublayerSpec& spec, const Var& h, Var x) {
  x = sites.Linear(x, spec.out);
  if (spec.output_norm) x = sites.Norm(x, *spec.output_norm);
  x = sites.tape.Add(h, sites.Hooked(place, x, h));
  return sites.model.spec().post_norm ? sites.Norm(x, spec.norm) : x;
}

Var StartLayer(const Sites& sites, int index, const Var& h) {
  return sites.Attention(Enter(sites, sites.model.spec().layers[index].attention, h), index);
}

// Here each row is on its own.
Var FinishLayer(const Sites& sites, int index, Var h, Var attended) {
  const LayerSpec& layer = sites.model.spec().layers[index];
  h = Leave(sites, {index, Place::kAttention}, layer.attention, h, std::move(attended));
  Var activated = sites.tape.Activate(Enter(sites, layer.mlp, h), layer.activation);
  h = Leave(sites, {index, Place::kMlp}, layer.mlp, h, std::move(activated));
  return sites.Hooked({index, Place::kLayer}, h, {});
}

}  // namespace

Hidden RunTransformer(Tape& tape, const FrozenModel& model) {
  const ModelSpec& spec = model.spec();
  const Sites sites{tape, model};
  Var h = sites.Embed();
  if (model.position_embedding())
    h = tape.Add(h, tape.Lookup(model.position_embedding(), tape.batch().positions));
  if (spec.embedding_norm) h = sites.Norm(h, *spec.embedding_norm);
  const int last = static_cast<int>(spec.layers.size()) - 1;
  for (int index = 0; index < last; ++index) {
    h = tape.Block(h, [sites, index](const Var& input) {
      return FinishLayer(sites, index, input, StartLayer(sites, index, input));
    });
  }

  const auto needed = std::make_shared<const NeededRows>(tape.batch());
  h = tape.Block(h, [sites, last, needed](const Var& input) {
    Var attended = StartLayer(sites, last, input);
    attended = sites.tape.Select(attended, needed->origins);
    return sites.tape.Within(needed, [&](Tape& narrow) {
      return FinishLayer({narrow, sites.model}, last, narrow.Select(input, needed->origins),
                         std::move(attended));
    });
  });
  Hidden hidden;
  hidden.targets = tape.Within(needed, [&](Tape& narrow) {
    const Sites top{narrow, model};
    if (spec.final_norm) h = top.Norm(h, *spec.final_norm);
    if (!needed->pooled_rows.empty()) hidden.pooled = narrow.Select(h, needed->pooled_rows);
    if (needed->target_rows.empty()) return Var();
    if (const auto& transform = spec.head_transform)
      h = top.Norm(narrow.Activate(top.Linear(h, transform->linear), spec.layers[0].activation),
                   transform->norm);
    return narrow.Select(h, needed->target_rows);
  });
  return hidden;
}

}  // namespace graft
