#pragma once

#include "engine/methods/targets.h"

namespace graft {

// A low-rank term of one module. down: [rank, inputs]. up: [outputs, rank].
struct LoraBlock {
  int64_t rank;
  std::vector<float> down, up;
};

// PEFT's LoRA that adds scale·Σ up·down to each module. PEFT gives all modules one rank, so a module's blocks
// are concatenated, and padded with zeros to the largest total. The tensors are each module's A and then its
// B.
Foreign ExportLoraBlocks(const std::map<std::string, std::vector<LoraBlock>>& blocks_by_module, double scale,
                         double dropout, const ModelSpec& model);

// LoRA (Hu et al., 2021): W + (alpha / rank)·B·A, with PEFT's names and initialisation. rsLoRA
// (Kalajdzievski, 2023) divides by √rank instead, and LoRA+ (Hayou et al., 2024) gives B a higher learning
// rate.
class Lora : public Method {
 public:
  Lora(Layout& layout, v1::MethodSpec& spec, std::vector<Target> targets);

  std::optional<Foreign> Export(const Exporting& exporting) const override;

 protected:
  std::vector<Target> targets_;
  std::vector<LowRankTerm::Part> parts_;  // One for each target.
  float scale_;

 private:
  v1::MethodSpec spec_;
};

}  // namespace graft
