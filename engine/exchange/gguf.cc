#include "engine/exchange/gguf.h"

#include "common/text.h"
#include "engine/exchange/lora_stack.h"

namespace graft {
namespace {

const std::map<std::string, std::string>& GgufArchitectures() {
  static const std::map<std::string, std::string> kByFamily = {
      {"gemma3_text", "gemma3"}, {"gpt2", "gpt2"},   {"llama", "llama"}, {"mistral", "llama"},
      {"phi3", "phi3"},          {"qwen2", "qwen2"}, {"qwen3", "qwen3"}};
  return kByFamily;
}

struct GgufModule {
  std::string name;
  int paired_head_size = 0;  // If not 0, llama.cpp rotates neighbouring outputs of each head, not its halves.
};

// By Hugging Face's names.
std::map<std::string, GgufModule> GgufModules(const ModelSpec& model) {
  std::map<std::string, GgufModule> modules;
  for (size_t index = 0; index < model.layers.size(); ++index) {
    const LayerSpec& layer = model.layers[index];
    const auto name = [&](int linear, const char* whole, const std::vector<std::string>& names = {}) {
      const std::vector<LinearPart>& parts = model.linears[linear].parts;
      for (size_t i = 0; i < parts.size(); ++i) {
        const std::string own = parts.size() == 1 ? whole : names.at(i);
        const bool pairs =
            GgufArchitectures().at(model.family) == "llama" && (own == "attn_q" || own == "attn_k");
        modules[parts[i].module] = {fmt::format("blk.{}.{}.weight", index, own),
                                    pairs ? layer.shape.head_size : 0};
      }
    };
    name(layer.attention.in, "attn_qkv", {"attn_q", "attn_k", "attn_v"});
    name(layer.attention.out, "attn_output");
    name(layer.mlp.in, "ffn_up", {"ffn_gate", "ffn_up"});
    name(layer.mlp.out, "ffn_down");
  }
  return modules;
}

std::vector<float> WithHalvesInterleaved(const Foreign::Tensor& up, int64_t head_size) {
  std::vector<float> values(up.values.size());
  for (int64_t row = 0; row < up.shape[0]; ++row) {
    const int64_t within = row % head_size;
    const int64_t from = row - within + within % 2 * (head_size / 2) + within / 2;
    std::copy_n(&up.values[from * up.shape[1]], up.shape[1], &values[row * up.shape[1]]);
  }
  return values;
}

struct GgufBytes {
  static constexpr size_t kAlignment = 32;
  enum ValueType : uint32_t { kFloatValue = 6, kTextValue = 8 };

  template <typename Number>
  GgufBytes& Add(Number number) {
    bytes += AsBytes(std::span(&number, 1));
    return *this;
  }
  GgufBytes& AddText(std::string_view text) {
    Add<uint64_t>(text.size()).bytes += text;
    return *this;
  }
  void Align() { bytes.resize(RoundUp(bytes.size(), kAlignment)); }

  std::string bytes;
};

}  // namespace

bool FitsGguf(const Foreign& peft, const ModelSpec& model) {
  return IsPlainLora(peft) && GgufArchitectures().contains(model.family);
}

void WriteGguf(const Foreign& peft, const ModelSpec& model, const Path& path) {
  const std::map<std::string, std::string> texts = {
      {"general.architecture", GgufArchitectures().at(model.family)},
      {"general.type", "adapter"},
      {"adapter.type", "lora"}};
  GgufBytes header{"GGUF"};
  header.Add<uint32_t>(3).Add<uint64_t>(peft.tensors.size()).Add<uint64_t>(texts.size() + 1);
  for (const auto& [key, text] : texts) header.AddText(key).Add(GgufBytes::kTextValue).AddText(text);
  header.AddText("adapter.lora.alpha")
      .Add(GgufBytes::kFloatValue)
      .Add(peft.config.at("lora_alpha").get<float>());

  constexpr uint32_t kFloat32Tensor = 0;
  const std::map<std::string, GgufModule> modules = GgufModules(model);
  GgufBytes data;
  for (const Foreign::Tensor& tensor : peft.tensors) {
    const GgufModule& module =
        modules.at(tensor.name.substr(kPeftPrefix.size(), tensor.name.rfind(".lora_") - kPeftPrefix.size()));
    const bool up = tensor.name.ends_with(".lora_B.weight");
    header.AddText(module.name + (up ? ".lora_b" : ".lora_a"))
        .Add<uint32_t>(2)
        .Add(tensor.shape[1])
        .Add(tensor.shape[0]);
    header.Add(kFloat32Tensor).Add<uint64_t>(data.bytes.size());
    const std::vector<float> values = up && module.paired_head_size > 0
                                          ? WithHalvesInterleaved(tensor, module.paired_head_size)
                                          : tensor.values;
    data.bytes += AsBytes(std::span(values));
    data.Align();
  }
  header.Align();
  WriteFile(path, header.bytes + data.bytes);
}

}  // namespace graft
