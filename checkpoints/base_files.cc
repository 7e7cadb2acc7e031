#include "checkpoints/base_files.h"

#include <algorithm>

#include "common/json.h"
#include "common/sha256.h"
#include "common/text.h"

namespace graft {
namespace {

constexpr size_t kTextLimitBytes = 256 << 20;
constexpr const char* kChatTemplateDirectory = "additional_chat_templates";

// In the hub's cache a large file is a link to a blob that is named by its hash. That blob may be a link too.
std::string HashOfWeights(const Path& path) {
  const Path target = is_symlink(path) ? read_symlink(path) : path;
  return target.parent_path().filename() == "blobs" && IsHash(target.filename().string())
             ? target.filename().string()
             : HashFile(path);
}

std::string ReadText(const Path& path) { return DecodeText(ReadFile(path, kTextLimitBytes), path.string()); }

}  // namespace

std::string Fingerprint(const BaseTexts& texts, const std::vector<std::string>& weight_hashes) {
  Json config = ParseJson(texts.config, "config.json");
  if (!config.is_object()) throw InputError("config.json is not a JSON object");
  config.erase("_name_or_path");
  config.erase("transformers_version");
  Sha256 hash;
  hash.Add(HashBytes(Dump(config)));
  hash.Add(HashBytes(texts.tokenizer));
  for (const std::string& weights : weight_hashes) hash.Add(weights);
  return hash.Finish();
}

BaseFiles::BaseFiles(const std::string& name, WeightAccess access,
                     const std::function<void(const std::string&)>& check_config) {
  if (std::filesystem::is_directory(name)) {
    base_.set_name(std::filesystem::canonical(name));
  } else if (HubModel::IsId(name)) {
    const HubModel& hub = hub_.emplace(name);
    base_.set_name(hub.id());
    base_.set_revision(hub.commit());
  } else {
    throw InputError("the base \"{}\" is not a folder, nor a hub id such as openai-community/gpt2", name);
  }
  texts_.config = ReadFile(Require("config.json"), kTextLimitBytes);
  At(base_.name(), [&] { check_config(texts_.config); });
  texts_.tokenizer = ReadFile(Require("tokenizer.json"), kTextLimitBytes);
  texts_.tokenizer_config = ReadTokenizerSettings();
  // With nothing merged in, the upload keeps the hash that the file has.
  const std::optional<Path> settings_path = Find("tokenizer_config.json");
  if (settings_path && Json::parse(texts_.tokenizer_config) == ReadJsonObject("tokenizer_config.json"))
    texts_.tokenizer_config = ReadText(*settings_path);

  const std::set<std::string> weight_files = ListWeightFiles();
  std::vector<std::string> weight_hashes;
  if (hub_ && access == WeightAccess::kOnlyIfCached &&
      !std::ranges::all_of(weight_files, [&](const std::string& file) { return hub_->IsCached(file); })) {
    weight_hashes = GetListedHashes(weight_files);
  }
  has_weights_ = weight_hashes.empty();
  if (has_weights_) {
    for (const std::string& file : weight_files) {
      const Path path = Require(file);
      tensors_.Add(path);
      weight_hashes.push_back(HashOfWeights(path));
    }
  }
  base_.set_fingerprint(Fingerprint(texts_, weight_hashes));
}

std::string BaseFiles::PinnedName(const v1::Base& base) {
  return base.revision().empty() ? base.name() : base.name() + "@" + base.revision();
}

std::optional<Path> BaseFiles::Find(const std::string& file) const {
  if (hub_) return hub_->Fetch(file);
  const Path path = Path(base_.name()) / file;
  return exists(path) ? std::optional(path) : std::nullopt;
}

bool BaseFiles::HasFile(const std::string& file) const {
  return hub_ ? hub_->IsCached(file) || hub_->DescribeFile(file) : Find(file).has_value();
}

std::map<std::string, Path> BaseFiles::Companions() const {
  std::map<std::string, Path> paths = FindChatTemplateFiles();
  for (const char* name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "generation_config.json"}) {
    if (const std::optional<Path> path = Find(name)) paths[name] = *path;
  }
  return paths;
}

std::map<std::string, Path> BaseFiles::FindChatTemplateFiles() const {
  std::set<std::string> files;
  if (hub_) {
    files = hub_->ListDirectory(kChatTemplateDirectory, "tool_use.jinja");
  } else if (const std::optional<Path> directory = Find(kChatTemplateDirectory)) {
    for (const auto& entry : std::filesystem::directory_iterator(*directory))
      files.insert(kChatTemplateDirectory / entry.path().filename());
  }
  files.insert(kChatTemplateFile);
  std::map<std::string, Path> paths;
  for (const std::string& file : files) {
    // macOS leaves metadata in files named ._NAME.
    if (!file.ends_with(".jinja") || file.contains("/.")) continue;
    if (const std::optional<Path> path = Find(file)) paths[file] = *path;
  }
  return paths;
}

Json BaseFiles::ReadJsonObject(const std::string& file) const {
  const std::optional<Path> path = Find(file);
  if (!path) return Json::object();
  Json object = ParseJson(ReadText(*path), path->string());
  if (!object.is_object()) throw InputError("{} is not a JSON object", path->string());
  return object;
}

std::string BaseFiles::ReadTokenizerSettings() const {
  Json settings = ReadJsonObject("tokenizer_config.json");
  if (HasFile("generation_config.json"))
    settings["generation_config"] = ReadJsonObject("generation_config.json");
  // As in transformers, template files replace all templates in tokenizer_config.json.
  std::map<std::string, std::string> sources;
  for (const auto& [file, path] : FindChatTemplateFiles())
    sources.emplace(file == kChatTemplateFile ? "default" : path.stem(), ReadText(path));
  if (sources.size() == 1 && sources.contains("default")) {
    settings["chat_template"] = sources["default"];
  } else if (!sources.empty()) {
    Json& templates = settings["chat_template"] = Json::array();
    for (const auto& [name, source] : sources) templates.push_back({{"name", name}, {"template", source}});
  }
  // As in transformers.
  if (!settings.contains("added_tokens_decoder")) settings.update(ReadJsonObject("special_tokens_map.json"));
  return Dump(settings);
}

Path BaseFiles::Require(const std::string& file) const {
  if (const std::optional<Path> path = Find(file)) return *path;
  throw InputError(
      "{} has no {}. A base needs config.json, tokenizer.json and weights in safetensors files, as "
      "transformers' save_pretrained writes them.",
      base_.name(), file);
}

std::set<std::string> BaseFiles::ListWeightFiles() const {
  const std::string single = "model.safetensors";
  const std::optional<Path> index = HasFile(single) ? std::nullopt : Find(single + ".index.json");
  if (!index) return {single};

  const Json json = ParseJson(ReadFile(*index, kTextLimitBytes), index->string());
  std::set<std::string> shards;
  ReadingJson(index->string(), [&] {
    for (const Json& shard : json.at("weight_map")) {
      const std::string file = shard;
      if (file.contains('/')) throw InputError("the shard \"{}\" is outside the model's folder", file);
      shards.insert(file);
    }
  });
  return shards;
}

std::vector<std::string> BaseFiles::GetListedHashes(const std::set<std::string>& files) const {
  std::vector<std::string> hashes;
  for (const std::string& file : files) {
    const std::optional<HubFile> description = hub_->DescribeFile(file);
    if (!description || !IsHash(description->sha256)) return {};
    hashes.push_back(description->sha256);
  }
  return hashes;
}

}  // namespace graft
