// LoReFT (Wu et al., 2024): h + Rᵀ·(W·h + b - R·h) on each layer's output, at the prompt's first and last
// tokens, where R has orthonormal rows. What is trained is W - R, which starts at zero.

#include "engine/methods/layout.h"
#include "engine/methods/registry.h"

namespace graft {
namespace {

// Gram-Schmidt.
void Orthonormalize(std::vector<float>& matrix, int columns) {
  for (auto row = matrix.begin(); row != matrix.end(); row += columns) {
    for (auto earlier = matrix.begin(); earlier != row; earlier += columns) {
      const float along = std::transform_reduce(row, row + columns, earlier, 0.0F);
      std::transform(row, row + columns, earlier, row,
                     [=](float own, float other) { return own - along * other; });
    }
    const float norm = std::sqrt(std::transform_reduce(row, row + columns, row, 0.0F));
    std::transform(row, row + columns, row, [=](float own) { return own / norm; });
  }
}

class Loreft final : public Method {
 public:
  Loreft(Layout& layout, v1::MethodSpec& spec) {
    const int width = layout.model.width;
    spec.set_rank(WholeOption("rank", spec.has_rank(), spec.rank(), 8, 1, width));
    spec.set_first_positions(first_ = WholeOption("first_positions", spec.has_first_positions(),
                                                  spec.first_positions(), 7, 0, 1 << 20));
    spec.set_last_positions(last_ = WholeOption("last_positions", spec.has_last_positions(),
                                                spec.last_positions(), 7, 0, 1 << 20));
    if (first_ + last_ == 0) throw InputError("method.first_positions and method.last_positions are both 0");
    Framing& framing = layout.framing();
    if (framing.first_marked + framing.last_marked > 0 &&
        (framing.first_marked != first_ || framing.last_marked != last_))
      throw InputError(
          "every loreft in a job and under it must have the same first_positions and last_positions");
    framing.first_marked = first_;
    framing.last_marked = last_;
    for (const int layer : layout.layers) {
      const std::string name = layout.model.layers[layer].module + ".loreft.";
      edits_[layer] = {layout.DeclareRandom(name + "rotation", spec.rank(), width),
                       layout.Declare(name + "source_change", spec.rank(), width),
                       layout.DeclareBias(name + "bias", spec.rank())};
      layout.HookAt({layer, Place::kLayer}, this);
    }
  }

  Var Change(const Hook& hook) const override {
    const std::vector<int32_t>& marked = hook.member.marked_rows;
    if (marked.empty()) return hook.output;
    Tape& tape = hook.tape;
    const Edit& edit = edits_.at(hook.place.layer);
    const Var low =
        Shift(tape, Project(tape, tape.Select(hook.output, marked), hook.adapter.Rounded(*edit.change)),
              hook.adapter.Exact(*edit.bias));
    std::vector<int32_t> places(hook.output.value.rows, -1);
    for (int i = 0; i < std::ssize(marked); ++i) places[marked[i]] = i;
    return tape.Add(hook.output,
                    tape.Select(Project(tape, low, hook.adapter.Rounded(*edit.rotation), true), places));
  }

  void Initialize(const Upkeep& upkeep) const override { AfterUpdate(upkeep); }

  void AfterUpdate(const Upkeep& upkeep) const override {
    for (const auto& [layer, edit] : edits_) {
      std::vector<float> rotation = upkeep.adapter.Download(*edit.rotation);
      Orthonormalize(rotation, edit.rotation->columns);
      upkeep.adapter.Upload(*edit.rotation, rotation);
    }
  }

  // R is orthonormal already, so the library need not make it so.
  std::optional<Foreign> Export(const Exporting& exporting) const override {
    Foreign foreign{Foreign::Library::kAdapters,
                    {{"architecture", "reft"},
                     {"r", edits_.begin()->second.bias->columns},
                     {"prefix_positions", first_},
                     {"suffix_positions", last_},
                     {"orthogonality", false},
                     {"tied_weights", true},
                     {"dropout", 0.0}}};
    for (const auto& [layer, edit] : edits_) {
      const std::string name = fmt::format("{}.reft_layer.refts.{}.units.0.",
                                           exporting.model.layers[layer].module, exporting.name);
      const Foreign::Tensor rotation = exporting.Whole(name + "projection.weight", edit.rotation);
      Foreign::Tensor source = exporting.Whole(name + "learned_source.weight", edit.change);
      std::ranges::transform(source.values, rotation.values, source.values.begin(), std::plus());
      foreign.tensors.insert(foreign.tensors.end(),
                             {rotation, source, exporting.Flat(name + "learned_source.bias", edit.bias)});
      foreign.config["layers"].push_back(layer);
    }
    return foreign;
  }

 private:
  struct Edit {
    const Slot *rotation, *change, *bias;
  };

  int first_, last_;
  std::map<int, Edit> edits_;
};

}  // namespace

void AddLoreft(Layout& layout, v1::MethodSpec& spec) { layout.Add<Loreft>(spec); }

}  // namespace graft
