#include "engine/methods/lora.h"

#include <ranges>

#include "engine/methods/registry.h"

namespace graft {
namespace {

double ComputeLoraScale(const v1::MethodSpec& spec) {
  return spec.alpha() / (spec.rslora() ? std::sqrt(spec.rank()) : spec.rank());
}

}  // namespace

Lora::Lora(Layout& layout, v1::MethodSpec& spec, std::vector<Target> targets) : targets_(std::move(targets)) {
  const int rank = WholeOption("rank", spec.has_rank(), spec.rank(), 16, 1, 4096);
  spec.set_rank(rank);
  spec.set_alpha(
      PositiveOption("alpha", spec.has_alpha(), spec.alpha(), 2 * (spec.rslora() ? std::sqrt(rank) : rank)));
  spec.set_dropout(FractionOption("dropout", spec.has_dropout(), spec.dropout(), 0));
  const auto up_rate =
      static_cast<float>(PositiveOption("lora_plus", spec.has_lora_plus(), spec.lora_plus(), 1));
  spec_ = spec;
  scale_ = static_cast<float>(ComputeLoraScale(spec));
  const auto dropout = static_cast<float>(layout.frozen() ? 0 : spec.dropout());
  if (dropout > 0) layout.framing().dropout = true;

  ForEachLinear(targets_, [&](int linear, std::span<const Target> own) {
    LowRankTerm term{.scale = scale_, .dropout = dropout};
    for (const Target& target : own) {
      term.parts.push_back(
          {.ranks = {static_cast<int>(term.parts.size()) * rank, rank},
           .outputs = target.outputs,
           .down = layout.DeclareRandom(target.name + ".lora_A.weight", rank, target.inputs)});
    }
    for (size_t i = 0; i < own.size(); ++i) {  // B is zero, so training starts from the base.
      term.parts[i].up =
          layout.Declare(own[i].name + ".lora_B.weight", own[i].outputs.count, rank, {.rate = up_rate});
      parts_.push_back(term.parts[i]);
    }
    layout.linear(linear).low_rank.push_back(term);
  });
}

// PEFT adapts whole modules, so a slice's B is zero in the module's other rows.
std::optional<Foreign> Lora::Export(const Exporting& exporting) const {
  const int64_t rank = spec_.rank();
  std::map<std::string, std::vector<LoraBlock>> blocks_by_module;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Range module_outputs = targets_[i].module_outputs;
    std::vector<float> up(module_outputs.count * rank);
    std::ranges::copy(exporting.values(parts_[i].up),
                      up.begin() + (parts_[i].outputs.begin - module_outputs.begin) * rank);
    blocks_by_module[targets_[i].module].push_back({rank, exporting.values(parts_[i].down), std::move(up)});
  }
  return ExportLoraBlocks(blocks_by_module, ComputeLoraScale(spec_), spec_.dropout(), exporting.model);
}

Foreign ExportLoraBlocks(const std::map<std::string, std::vector<LoraBlock>>& blocks_by_module, double scale,
                         double dropout, const ModelSpec& model) {
  int64_t rank = 0;
  for (const auto& [module, blocks] : blocks_by_module) {
    const auto ranks = blocks | std::views::transform(&LoraBlock::rank);
    rank = std::max(rank, std::ranges::fold_left(ranks, int64_t{0}, std::plus()));
  }
  Foreign foreign{Foreign::Library::kPeft};
  std::vector<std::string> modules;
  for (const auto& [module, blocks] : blocks_by_module) {
    const int64_t input_count = std::ssize(blocks[0].down) / blocks[0].rank;
    const int64_t output_count = std::ssize(blocks[0].up) / blocks[0].rank;
    std::vector<float> down(rank * input_count);
    std::vector<float> up(output_count * rank);
    int64_t rank_offset = 0;
    for (const LoraBlock& block : blocks) {
      std::ranges::copy(block.down, down.begin() + rank_offset * input_count);
      for (int64_t row = 0; row < output_count; ++row)
        std::copy_n(&block.up[row * block.rank], block.rank, &up[row * rank + rank_offset]);
      rank_offset += block.rank;
    }
    const std::string prefix = std::string(kPeftPrefix) + module;
    foreign.tensors.push_back({prefix + ".lora_A.weight", {rank, input_count}, std::move(down)});
    foreign.tensors.push_back({prefix + ".lora_B.weight", {output_count, rank}, std::move(up)});
    modules.push_back(module);
  }
  // SGLang and llama.cpp ignore use_rslora, so alpha carries the whole scale. Some loaders insist on an
  // integer.
  const double alpha = scale * static_cast<double>(rank);
  const bool is_integer = std::abs(alpha - std::round(alpha)) < 1e-12 * alpha;
  foreign.config = {{"peft_type", "LORA"},
                    {"r", rank},
                    {"lora_alpha", is_integer ? Json(std::llround(alpha)) : Json(alpha)},
                    {"lora_dropout", dropout},
                    {"use_rslora", false},
                    {"target_modules", PeftModuleNames(modules, model)},
                    {"fan_in_fan_out", model.linears[0].transposed},
                    {"bias", "none"}};
  return foreign;
}

void AddLora(Layout& layout, v1::MethodSpec& spec) { layout.Add<Lora>(spec, ResolveTargets(layout, spec)); }

}  // namespace graft
