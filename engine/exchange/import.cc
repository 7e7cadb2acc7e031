#include "engine/exchange/import.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "common/json.h"
#include "common/sha256.h"
#include "common/text.h"
#include "datasets/prompts.h"
#include "engine/adapter_spec.h"
#include "engine/exchange/model_card.h"
#include "engine/methods/method.h"
#include "engine/models/families.h"

namespace graft {
namespace {

constexpr const char* kPeftMetadataFile = "graft_config.json";

// The modules that have a tensor with that ending.
void AddTargets(const Safetensors& tensors, std::string_view ending, v1::MethodSpec& method) {
  for (const std::string& name : tensors.names()) {
    if (name.starts_with(kPeftPrefix) && name.ends_with(ending))
      method.add_targets(name.substr(kPeftPrefix.size(), name.size() - kPeftPrefix.size() - ending.size()));
  }
  if (method.targets().empty())
    throw InputError("adapter_model.safetensors has no tensor named {}*{}", kPeftPrefix, ending);
}

v1::MethodSpec MethodOf(const Json& config, const Safetensors& tensors) {
  RequireSetting(config, "peft_type", {"LORA", "IA3", "PREFIX_TUNING", "PROMPT_TUNING"});
  v1::MethodSpec method;
  const std::string type = config.at("peft_type");
  if (type == "IA3") {
    method.set_type("ia3");
    AddTargets(tensors, ".ia3_l", method);
  } else if (type != "LORA") {
    method.set_type(type == "PREFIX_TUNING" ? "prefix" : "prompt");
    method.set_tokens(ConfigSize(config, "num_virtual_tokens"));
  } else {
    for (const char* key : {"rank_pattern", "alpha_pattern"}) RequireSetting(config, key, {Json::object()});
    for (const char* key : {"alora_invocation_tokens", "layer_replication", "arrow_config"})
      RequireSetting(config, key, {nullptr});
    RequireSetting(config, "use_qalora", {false});
    // The other ways to start change the base's weights too.
    RequireSetting(config, "init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
    method.set_type(ValueOr(config, "use_dora", false) ? "dora" : "lora");
    method.set_rank(ConfigSize(config, "r", 8));
    method.set_alpha(ValueOr(config, "lora_alpha", 8.0));
    method.set_dropout(ValueOr(config, "lora_dropout", 0.0));
    if (ValueOr(config, "use_rslora", false)) method.set_rslora(true);
    AddTargets(tensors, ".lora_A.weight", method);
  }
  return method;
}

// Reads each parameter from where PEFT keeps it, and notes the tensors that that has used.
class PeftWeights {
 public:
  PeftWeights(const Safetensors& tensors, const ModelSpec& model) : tensors_(tensors), model_(model) {}

  void Read(const Parameter& parameter, std::span<float> values) {
    if (parameter.name.ends_with(".prefix")) {
      const int64_t layers = std::ssize(model_.layers);
      Require("prompt_embeddings", {parameter.rows, layers * parameter.columns});
      for (int64_t token = 0; token < parameter.rows; ++token)
        tensors_.Read("prompt_embeddings", (token * layers + prefixes_) * parameter.columns,
                      values.subspan(token * parameter.columns, parameter.columns));
      ++prefixes_;
      return;
    }
    const std::string name =
        parameter.name == "prompt_embeddings" ? parameter.name : std::string(kPeftPrefix) + parameter.name;
    Shape shape = {parameter.rows, parameter.columns};
    if (name.ends_with("magnitude_vector")) shape = {parameter.columns};
    if (name.ends_with(".ia3_l") && !ScalesInput(parameter.name)) std::ranges::reverse(shape);
    Require(name, shape);
    tensors_.Read(name, 0, values);
  }

  void RequireAllUsed() const {
    for (const std::string& name : tensors_.names()) {
      if (!used_.contains(name))
        throw InputError(
            "unexpected tensor {} in adapter_model.safetensors. graft cannot load modules_to_save or trained "
            "biases.",
            name);
    }
  }

 private:
  bool ScalesInput(const std::string& name) const {
    return std::ranges::any_of(model_.layers, [&](const LayerSpec& layer) {
      return name == model_.linears[layer.mlp.out].parts[0].module + ".ia3_l" ||
             name == model_.linears[layer.attention.out].parts[0].module + ".ia3_l";
    });
  }

  void Require(const std::string& name, const Shape& shape) {
    const Shape* stored = tensors_.FindShape(name);
    if (stored == nullptr) throw InputError("it has no tensor {}", name);
    if (*stored != shape)
      throw InputError("its tensor {} has shape [{}], and on this base it would have [{}]", name,
                       fmt::join(*stored, ", "), fmt::join(shape, ", "));
    used_.insert(name);
  }

  const Safetensors& tensors_;
  const ModelSpec& model_;
  int64_t prefixes_ = 0;
  std::set<std::string> used_;
};

void RequireFrozenTables(const Safetensors& tensors, const ModelSpec& model) {
  for (const std::string& name : tensors.names()) {
    for (const std::string& module : {model.untied_head, model.embedding}) {
      if (!name.starts_with(fmt::format("{}{}.", kPeftPrefix, module))) continue;
      throw InputError(
          "this adapter adapts {}, and graft keeps the embeddings and the head frozen. Merge it with PEFT's "
          "merge_and_unload, and use the result as the base.",
          module);
    }
  }
}

std::string ReadPeftText(const Path& path) {
  constexpr size_t kLimitBytes = 16 << 20;
  return DecodeText(ReadFile(path, kLimitBytes), path.string());
}

// {} if the file does not exist.
Json ReadPeftJson(const Path& path) {
  return exists(path) ? ParseJson(ReadPeftText(path), path.string()) : Json::object();
}

void ApplyPeftMetadata(const Path& directory, v1::JobSpec& spec) {
  const Path path = directory / kPeftMetadataFile;
  const Json metadata = ReadPeftJson(path);
  ReadingJson(path.string(), [&] {
    if (ValueOr(metadata, "chat", false)) spec.mutable_data()->set_chat(true);
    v1::MethodSpec& method = *spec.mutable_method();
    if (!ValueOr(metadata, "rslora", false) || method.rslora() || !method.has_rank()) return;
    // The export folded rsLoRA's scale into alpha. A job that starts from it and sets rslora inherits alpha.
    method.set_rslora(true);
    method.set_alpha(method.alpha() / std::sqrt(method.rank()));
  });
}

// Trainers save the tokenizer beside the adapter, with the template that they used.
void ReadPeftChatTemplate(const Path& directory, v1::JobSpec& spec) {
  const bool has_template_file = exists(directory / kChatTemplateFile);
  const Path path = directory / (has_template_file ? kChatTemplateFile : "tokenizer_config.json");
  const Json source =
      has_template_file ? Json(ReadPeftText(path)) : ValueOr(ReadPeftJson(path), "chat_template", Json());
  if (!source.is_string()) return;
  spec.mutable_data()->set_chat_template(path.filename());
  spec.mutable_data()->set_chat_template_source(source.get<std::string>());
}

}  // namespace

std::string PeftBaseName(const Path& folder) {
  const Json config = ReadPeftJson(folder / "adapter_config.json");
  return ReadingJson((folder / "adapter_config.json").string(), [&] {
    const auto name = ValueOr<std::string>(config, "base_model_name_or_path", "");
    const auto revision = ValueOr<std::string>(config, "revision", "");
    return name.empty() || revision.empty() ? name : name + "@" + revision;
  });
}

void WritePeftMetadata(const v1::JobSpec& spec, const Path& directory) {
  const Json metadata = {{"chat", FindChatSection(spec.data()).has_value()},
                         {"rslora", spec.method().rslora()}};
  WriteFile(directory / kPeftMetadataFile, Dump(metadata, 2) + "\n");
}

Checkpoint ImportPeft(const Path& folder, const StoredBase& base, const std::string& quantization) {
  const Path weights_path = folder / "adapter_model.safetensors";
  if (exists(folder / kHeadFile))
    throw InputError(
        "{} is a classifier's export. Give its adapter.h5, which has the head and the templates.",
        folder.string());
  if (!exists(weights_path) && exists(folder / "adapter_model.bin")) {
    throw InputError(
        "{} has adapter_model.bin, a pickle file, and graft reads only adapter_model.safetensors. To convert "
        "it, run "
        "in that folder: python -c \"import torch, safetensors.torch as s; "
        "s.save_file(torch.load('adapter_model.bin', "
        "'cpu', weights_only=True), 'adapter_model.safetensors')\"",
        folder.string());
  }
  const Json config = ReadPeftJson(folder / "adapter_config.json");
  Safetensors tensors;
  tensors.Add(weights_path);
  At(folder.string(), [&] { RequireFrozenTables(tensors, base.spec()); });

  Checkpoint checkpoint{.base_config = base.files().texts().config};
  v1::Job& job = checkpoint.job;
  job.set_id(HashBytes(Dump(config) + HashFile(weights_path)).substr(0, 12));
  *job.mutable_base() = base.files().base();
  job.mutable_base()->set_quantization(quantization);
  job.mutable_spec()->set_name("imported");
  *job.mutable_spec()->mutable_method() =
      ReadingJson((folder / "adapter_config.json").string(), [&] { return MethodOf(config, tensors); });
  ApplyPeftMetadata(folder, *job.mutable_spec());
  ReadPeftChatTemplate(folder, *job.mutable_spec());
  At(folder.string(), [&] {
    const AdapterSpec spec =
        At("the modules that it adapts do not fit this base", [&] { return AdapterSpec(job, base.spec()); });
    checkpoint.parameters = spec.Stored();
    checkpoint.weights = checkpoint.first_moments = checkpoint.second_moments =
        std::vector<float>(spec.trained_size());
    PeftWeights weights(tensors, base.spec());
    for (const Parameter& parameter : checkpoint.parameters)
      weights.Read(parameter, parameter.In(checkpoint.weights));
    weights.RequireAllUsed();
  });
  return checkpoint;
}

}  // namespace graft
