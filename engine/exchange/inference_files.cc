#include "engine/exchange/inference_files.h"

#include "datasets/chat/chat_template.h"
#include "datasets/labels.h"
#include "datasets/prompts.h"

namespace graft {
namespace {

void WriteInferenceFilesOver(Json generation_config, const v1::InferenceSettings& settings,
                             const Path& directory) {
  if (!settings.chat_template().empty()) WriteFile(directory / kChatTemplateFile, settings.chat_template());
  if (settings.end_token_ids().empty()) return;
  generation_config["eos_token_id"] = settings.end_token_ids();
  // With this key, transformers would rebuild the settings from config.json.
  generation_config.erase("_from_model_config");
  WriteFile(directory / kGenerationConfigFile, Dump(generation_config, 2) + "\n");
}

}  // namespace

void AddInferenceSettings(v1::Job& job, const ModelSpec& model, Tokenizer& tokenizer) {
  if (!model.causal || HasLabels(job.spec().task())) return;
  v1::InferenceSettings& settings = *job.mutable_inference();
  for (const int32_t id : tokenizer.end_tokens()) {
    if (!std::ranges::contains(settings.end_token_ids(), id)) settings.add_end_token_ids(id);
  }
  const std::optional<v1::DataSpec> chat_section = FindChatSection(job.spec().data());
  const v1::DataSpec& data = chat_section ? *chat_section : job.spec().data();
  if (data.has_chat_template_source()) {
    settings.set_chat_template(data.chat_template_source());
  } else if (data.chat()) {
    settings.set_chat_template(ExportPlainChatTemplate(tokenizer));
  }
}

void WriteInferenceFiles(const v1::InferenceSettings& settings, const Path& directory) {
  WriteInferenceFilesOver(Json::object(), settings, directory);
}

void WriteTokenizerFiles(const BaseFiles& base, const v1::InferenceSettings& settings,
                         const Path& directory) {
  const bool replaces_template = !settings.chat_template().empty();
  for (const auto& [name, path] : base.Companions()) {
    if (!replaces_template || !name.ends_with(".jinja")) WriteFile(directory / name, ReadFile(path));
  }
  Json tokenizer_config = Json::parse(base.texts().tokenizer_config);
  Json generation_config = ValueOr(tokenizer_config, "generation_config", Json::object());
  if (replaces_template) {  // Some loaders read only this file's template.
    tokenizer_config.erase("generation_config");
    tokenizer_config["chat_template"] = settings.chat_template();
    WriteFile(directory / "tokenizer_config.json", Dump(tokenizer_config, 2) + "\n");
  }
  if (generation_config
          .empty()) {  // transformers takes these from config.json only if the file does not exist.
    const Json config = Json::parse(base.texts().config);
    for (const char* key : {"bos_token_id", "pad_token_id"}) {
      if (config.contains(key)) generation_config[key] = config[key];
    }
  }
  WriteInferenceFilesOver(std::move(generation_config), settings, directory);
}

}  // namespace graft
