#include "engine/methods/bottleneck.h"

#include <ranges>

#include "engine/methods/registry.h"

namespace graft {

Bottleneck::Bottleneck(Layout& layout, v1::MethodSpec& spec, std::string type)
    // The residual stream of a pre-norm model grows to thousands, which no one learning rate suits.
    : type_(std::move(type)), normalizes_(type_ != "houlsby" && !layout.model.post_norm) {
  const int width = layout.model.width;
  spec.set_rank(WholeOption("rank", spec.has_rank(), spec.rank(), width / 16, 1, width));
  if (type_ == "parallel") {
    spec.set_scale(PositiveOption("scale", spec.has_scale(), spec.scale(), 4));
    scale_ = static_cast<float>(spec.scale());
  }
  for (const int layer : layout.layers) {
    for (const Place::Kind kind : {Place::kAttention, Place::kMlp}) {
      if (kind == Place::kAttention && type_ != "houlsby") continue;
      const std::string name = fmt::format("{}.{}_{}.", layout.model.layers[layer].module, type_,
                                           kind == Place::kMlp ? "mlp" : "attention");
      mlps_[{layer, kind}] = {layout.DeclareRandom(name + "down.weight", spec.rank(), width),
                              layout.DeclareBias(name + "down.bias", spec.rank()),
                              layout.Declare(name + "up.weight", width, spec.rank()),
                              layout.DeclareBias(name + "up.bias", width)};
      layout.HookAt({layer, kind}, this);
    }
  }
}

std::vector<Place> Bottleneck::places() const {
  const auto keys = std::views::keys(mlps_);
  return {std::from_range, keys};
}

Var Bottleneck::Source(const Hook& hook) const {
  if (type_ != "pfeiffer") return type_ == "houlsby" ? hook.output : hook.input;
  const ModelSpec& model = hook.model.spec();
  const Var sum = hook.tape.Add(hook.input, hook.output);
  return model.post_norm ? hook.tape.Norm(sum, hook.model.norm(model.layers[hook.place.layer].mlp.norm))
                         : sum;
}

Var Bottleneck::Addition(const Hook& hook, const Var& source) const {
  Tape& tape = hook.tape;
  const Mlp& mlp = mlps_.at(hook.place);
  const auto dense = [&](const Var& x, const Slot* weight, const Slot* bias) {
    return Shift(tape, Project(tape, x, hook.adapter.Rounded(*weight)), hook.adapter.Exact(*bias));
  };
  const Var inner =
      dense(normalizes_ ? tape.Norm(source, hook.model.plain_norm()) : source, mlp.down, mlp.down_bias);
  const ops::Activation activation{type_ == "houlsby" ? ops::Curve::kSilu : ops::Curve::kRelu};
  return Scale(tape, dense(tape.Activate(inner, activation), mlp.up, mlp.up_bias), scale_);
}

std::optional<Foreign> Bottleneck::Export(const Exporting& exporting) const {
  const int width = exporting.model.width;
  const int rank = mlps_.begin()->second.down->rows;
  Foreign foreign{Foreign::Library::kAdapters,
                  {{"mh_adapter", type_ == "houlsby"},
                   {"output_adapter", true},
                   // The library divides the width by it, and rounds down.
                   {"reduction_factor", width / (width % rank == 0 ? rank : rank + 0.5)},
                   {"non_linearity", type_ == "houlsby" ? "swish" : "relu"},
                   {"original_ln_before", type_ == "pfeiffer"},
                   {"original_ln_after", true},
                   {"ln_before", normalizes_},
                   {"is_parallel", type_ == "parallel"},
                   {"scaling", scale_},
                   {"leave_out", LayersLeftOut(exporting.model, places())}}};
  for (const auto& [place, mlp] : mlps_) {
    const std::string name =
        fmt::format("{}.adapters.{}.adapter_", AdaptersModule(exporting.model, place), exporting.name);
    const std::string down = name + (normalizes_ ? "down.1." : "down.0.");
    foreign.tensors.insert(
        foreign.tensors.end(),
        {exporting.Whole(down + "weight", mlp.down), exporting.Flat(down + "bias", mlp.down_bias),
         exporting.Whole(name + "up.weight", mlp.up), exporting.Flat(name + "up.bias", mlp.up_bias)});
    if (!normalizes_) continue;
    for (const char* norm : {"norm_before.", "down.0."}) {  // One module, under two names.
      foreign.tensors.push_back({name + norm + "weight", {width}, std::vector<float>(width, 1)});
      foreign.tensors.push_back({name + norm + "bias", {width}, std::vector<float>(width)});
    }
  }
  return foreign;
}

std::string AdaptersModule(const ModelSpec& model, Place place) {
  const std::string& layer = model.layers[place.layer].module;
  if (place.kind == Place::kAttention)
    return layer + (model.causal ? ".attention_adapters" : ".attention.output");
  return layer + (model.causal ? ".output_adapters" : ".output");
}

Json LayersLeftOut(const ModelSpec& model, const std::vector<Place>& places) {
  Json layers = Json::array();
  for (int layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (!std::ranges::contains(places, layer, &Place::layer)) layers.push_back(layer);
  }
  return layers;
}

void AddBottleneck(Layout& layout, v1::MethodSpec& spec) { layout.Add<Bottleneck>(spec, spec.type()); }

}  // namespace graft
