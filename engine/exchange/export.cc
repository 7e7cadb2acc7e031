#include "engine/exchange/export.h"

#include <set>

#include "common/text.h"
#include "engine/exchange/gguf.h"
#include "engine/exchange/import.h"
#include "engine/exchange/inference_files.h"
#include "engine/exchange/lora_stack.h"
#include "engine/exchange/merge.h"
#include "engine/exchange/model_card.h"

namespace graft {
namespace {

using Library = Foreign::Library;

void WriteTensors(const std::vector<Foreign::Tensor>& tensors, const Path& path) {
  std::vector<TensorToWrite> files;
  files.reserve(tensors.size());
  for (const Foreign::Tensor& tensor : tensors)
    files.push_back({tensor.name, tensor.shape, [&] { return tensor.values; }});
  WriteSafetensors(path, files);
}

// A checkpoint's adapters, the frozen ones too, each as another library would hold it.
class Translation {
 public:
  enum class Weights {
    kStored,
    kZeros
  };  // kZeros is for a checkpoint that has only a job and a base_config.

  explicit Translation(const Checkpoint& checkpoint, Weights weights = Weights::kStored)
      : checkpoint_(checkpoint),
        weights_(weights),
        model_(ParseModelSpec(checkpoint.base_config)),
        spec_(AdapterSpec::Of(checkpoint.job, model_)) {
    if (weights == Weights::kStored) RequireSameTensors(spec_.Stored(), checkpoint.parameters);
    std::vector<std::string> fused;  // A fusion comes just after the adapters that it fuses.
    for (const AdapterSpec::Unit& unit : spec_.units) {
      Part& part = parts_.emplace_back(Part{&unit, unit.name.empty() ? "adapter" : unit.name});
      std::erase(part.folder, '.');
      part.name = part.folder;
      if (unit.name.empty()) part.folder = ".";
      if (!unit.applied) fused.push_back(part.name);
      if (unit.applied && !fused.empty()) part.name = Join(part.fused = std::exchange(fused, {}), ",");
      for (const auto& method : unit.methods) part.methods.push_back(method->Export(ExportingAs(part.name)));
    }
    peft_ = CombineForPeft();
  }

  std::optional<Library> library() const {
    if (peft_) return Library::kPeft;
    static const std::set<std::string> kFamilies = {"bert", "gpt2", "llama", "mistral", "roberta"};
    static const std::set<std::string> kStackable = {"fusion", "houlsby", "pfeiffer"};
    const bool fits = std::ranges::all_of(parts_, [&](const Part& part) {
      return part.IsFor(Library::kAdapters) && part.unit->types.size() == 1 &&
             (parts_.size() == 1 || kStackable.contains(part.unit->types[0])) &&
             (part.fused.empty() || IsAtEveryHook(*part.unit->methods[0]));
    });
    return fits && kFamilies.contains(model_.family) ? std::optional(Library::kAdapters) : std::nullopt;
  }

  std::vector<std::string> ListFormats() const {
    std::vector<std::string> formats;
    if (const std::optional<Library> found = library()) formats.push_back(FormatName(*found));
    if (ServedRank()) formats.emplace_back("gguf");
    if (IsMergeable(spec_, model_)) formats.emplace_back("merged");
    return formats;
  }

  [[noreturn]] void Refuse(Library wanted) const {
    std::vector<std::string> layers;
    for (const Part& part : parts_) {
      if (part.unit->applied) layers.insert(layers.begin(), Join(part.unit->types, " with "));
    }
    const std::vector<std::string> formats = ListFormats();
    throw InputError("the format {} cannot hold {} on this base.{}", FormatName(wanted),
                     Join(layers, " on top of "),
                     formats.empty() ? "" : fmt::format(" Use --format {}.", Join(formats, " or ")));
  }

  void WriteHead(const Path& folder) const {
    if (spec_.head.weight == nullptr) return;
    const Exporting exporting = ExportingAs("");
    std::vector<Foreign::Tensor> tensors = {exporting.Whole("weight", spec_.head.weight),
                                            exporting.Flat("bias", spec_.head.bias)};
    if (spec_.head.tokens != nullptr) tensors.push_back(exporting.Whole("tokens", spec_.head.tokens));
    WriteTensors(tensors, folder / kHeadFile);
  }

  void WritePeft(const Path& folder) const {
    const Foreign& method = *peft_;
    const v1::Base& base = checkpoint_.job.base();
    Json config = method.config;
    // PEFT has no task for masked tokens. Its virtual tokens need one, and this one adds nothing else.
    const Json encoder_task = spec_.virtual_tokens != nullptr ? Json("FEATURE_EXTRACTION") : Json();
    config.update({{"base_model_name_or_path", base.name()},
                   {"revision", base.revision().empty() ? Json() : Json(base.revision())},
                   {"task_type", model_.causal ? Json("CAUSAL_LM") : encoder_task},
                   {"inference_mode", true}});
    WriteTensors(method.tensors, folder / "adapter_model.safetensors");
    WriteFile(folder / "adapter_config.json", Dump(config, 2) + "\n");
    WritePeftMetadata(checkpoint_.job.spec(), folder);
    WriteFile(folder / "README.md", ModelCard(checkpoint_, model_, "peft", "from peft import PeftModel",
                                              "model = PeftModel.from_pretrained(base, folder)\n") +
                                        ServingSection(checkpoint_, ServedRank()));
  }

  void WriteForLlamaCpp(const Path& folder) const {
    if (!ServedRank())
      throw InputError(
          "the format gguf holds plain LoRAs that write text, on any decoder but GPT-1. For others, "
          "convert what --format merged writes.");
    WriteGguf(*peft_, model_, folder / "adapter.gguf");
    WriteFile(folder / "README.md", GgufCard(checkpoint_));
  }

  void WriteAdapters(const Path& folder) const {
    std::string code = "model = base\nadapters.init(model)\n";
    std::vector<std::string> stack;
    for (const Part& part : parts_) {
      WriteAdaptersPart(part, folder / part.folder);
      code += fmt::format("model.load_adapter{}(folder + \"/{}\", use_safetensors=True)\n",
                          part.fused.empty() ? "" : "_fusion", part.folder);
      if (!part.unit->applied) continue;
      stack.push_back(part.fused.empty() ? Dump(part.name)
                                         : fmt::format("adapters.Fuse(*{})", Dump(part.fused)));
    }
    code += fmt::format("model.set_active_adapters(adapters.Stack({}))\n", Join(stack));
    WriteFile(folder / "README.md",
              ModelCard(checkpoint_, model_, "adapter-transformers", "import adapters", code) +
                  ServingSection(checkpoint_, std::nullopt));
  }

 private:
  struct Part {
    const AdapterSpec::Unit* unit;
    std::string folder, name;
    std::vector<std::string> fused;
    std::vector<std::optional<Foreign>> methods;

    bool IsFor(Library library) const {
      return std::ranges::all_of(methods,
                                 [&](const auto& method) { return method && method->library == library; });
    }
  };

  // PEFT loads one method, which plain LoRAs can be concatenated into.
  std::optional<Foreign> CombineForPeft() const {
    std::vector<const Foreign*> methods;
    for (const Part& part : parts_) {
      if (!part.IsFor(Library::kPeft)) return std::nullopt;
      for (const std::optional<Foreign>& method : part.methods) methods.push_back(&method.value());
    }
    if (methods.size() == 1) return *methods[0];
    if (!std::ranges::all_of(methods, [](const Foreign* method) { return IsPlainLora(*method); }))
      return std::nullopt;
    return ConcatenateLoras(methods, model_);
  }

  // Its rank, if it is the plain LoRA that inference servers load.
  std::optional<int> ServedRank() const {
    if (!peft_ || spec_.head.weight != nullptr || !FitsGguf(*peft_, model_)) return std::nullopt;
    return peft_->config.at("r").get<int>();
  }

  Exporting ExportingAs(const std::string& name) const {
    const auto values = [this](const Slot* slot) {
      if (weights_ == Weights::kZeros) return std::vector<float>(slot->size());
      const std::span<const float> stored = ValuesOf(*slot, slot->name, checkpoint_, checkpoint_.weights);
      return std::vector(std::from_range, stored);
    };
    return {model_, values, name};
  }

  // The adapters library runs a fusion wherever its stack has an adapter, and fails where there is none to
  // fuse.
  bool IsAtEveryHook(const Method& method) const {
    return std::ranges::all_of(spec_.hooks,
                               [&](const auto& hook) { return std::ranges::contains(hook.second, &method); });
  }

  void WriteAdaptersPart(const Part& part, const Path& folder) const {
    Json configs = Json::array();
    std::vector<Foreign::Tensor> tensors;
    for (const std::optional<Foreign>& method : part.methods) {
      configs.push_back(method->config);
      std::ranges::copy(method->tensors, std::back_inserter(tensors));
    }
    Json config = {
        {"config", configs.size() == 1 ? configs[0] : Json{{"architecture", "union"}, {"configs", configs}}},
        {"hidden_size", model_.width},
        {"model_name", checkpoint_.job.base().name()},
        {"model_type", model_.family},
        {"name", part.name},
        {"version", "adapters.1.3.0"}};
    const bool fusion = !part.fused.empty();
    if (fusion) config["adapter_names"] = part.fused;
    WriteTensors(tensors, folder / (fusion ? "model_adapter_fusion.safetensors" : "adapter.safetensors"));
    WriteFile(folder / (fusion ? "adapter_fusion_config.json" : "adapter_config.json"),
              Dump(config, 2) + "\n");
  }

  const Checkpoint& checkpoint_;
  Weights weights_;
  ModelSpec model_;
  AdapterSpec spec_;
  std::vector<Part> parts_;
  std::optional<Foreign> peft_;
};

}  // namespace

std::string FormatName(Library library) { return library == Library::kPeft ? "peft" : "adapters"; }

std::optional<Library> LibraryFor(const Checkpoint& checkpoint) { return Translation(checkpoint).library(); }

std::vector<std::string> ListExportFormats(const v1::Job& job, const std::string& base_config) {
  const Checkpoint checkpoint{.job = job, .base_config = base_config};
  return Translation(checkpoint, Translation::Weights::kZeros).ListFormats();
}

void ExportTo(Library library, const Checkpoint& checkpoint, const Path& folder) {
  const Translation translation(checkpoint);
  if (translation.library() != library) translation.Refuse(library);
  library == Library::kPeft ? translation.WritePeft(folder) : translation.WriteAdapters(folder);
  translation.WriteHead(folder);
  WriteInferenceFiles(checkpoint.job.inference(), folder);
}

void ExportToGguf(const Checkpoint& checkpoint, const Path& folder) {
  Translation(checkpoint).WriteForLlamaCpp(folder);
  WriteInferenceFiles(checkpoint.job.inference(), folder);
}

}  // namespace graft
