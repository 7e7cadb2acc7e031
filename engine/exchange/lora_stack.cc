#include "engine/exchange/lora_stack.h"

#include <algorithm>
#include <map>

#include "engine/methods/lora.h"

namespace graft {
namespace {

double GetLoraScale(const Foreign& lora) {
  return lora.config.at("lora_alpha").get<double>() / lora.config.at("r").get<double>();
}

}  // namespace

bool IsPlainLora(const Foreign& method) {
  return method.library == Foreign::Library::kPeft && method.config.at("peft_type") == "LORA" &&
         !method.config.value("use_dora", false);
}

Foreign ConcatenateLoras(std::span<const Foreign* const> stack, const ModelSpec& model) {
  const double scale = GetLoraScale(*stack.back());
  std::map<std::string, std::vector<LoraBlock>> blocks_by_module;
  for (const Foreign* lora : stack) {
    const double factor = GetLoraScale(*lora) / scale;
    // Each module has its A and then its B.
    for (size_t index = 0; index < lora->tensors.size(); index += 2) {
      const Foreign::Tensor& down = lora->tensors[index];
      const Foreign::Tensor& up = lora->tensors[index + 1];
      LoraBlock block{.rank = down.shape[0], .down = down.values, .up = up.values};
      for (float& value : block.up) value = static_cast<float>(factor * value);
      const std::string module = down.name.substr(0, down.name.rfind(".lora_A")).substr(kPeftPrefix.size());
      blocks_by_module[module].push_back(std::move(block));
    }
  }
  return ExportLoraBlocks(blocks_by_module, scale, stack.back()->config.at("lora_dropout"), model);
}

}  // namespace graft
