#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoints/hub.h"
#include "checkpoints/safetensors.h"
#include "common/json.h"
#include "graft/v1/job.pb.h"

namespace graft {

inline constexpr const char* kChatTemplateFile = "chat_template.jinja";

// All of a base but its weights: enough to check a job and tokenize its data.
struct BaseTexts {
  std::string config, tokenizer;
  // tokenizer_config.json, with any legacy special_tokens_map.json merged in, and two keys set from other
  // files. "generation_config" is generation_config.json, if any. "chat_template" is chat_template.jinja, or
  // with additional_chat_templates/*.jinja a list of
  // {"name", "template"} objects, in which chat_template.jinja is named "default".
  std::string tokenizer_config;
};

// Checkpoints store it, so its definition (docs/checkpoints.md) must never change.
std::string Fingerprint(const BaseTexts& texts, const std::vector<std::string>& weight_hashes);

enum class WeightAccess {
  kDownload,
  kOnlyIfCached,  // Weights that are not on this machine are identified by the hashes that the hub lists.
};

// A base model on this machine's disk, in the layout that transformers saves.
class BaseFiles {
 public:
  // `name` is a folder, or else a hub id, which is downloaded. `check_config` sees config.json before any
  // large file is fetched, and throws if the model is of no use.
  BaseFiles(const std::string& name, WeightAccess access,
            const std::function<void(const std::string&)>& check_config);

  // The name under which a job's base can be opened again.
  static std::string PinnedName(const v1::Base& base);

  // With no quantization set.
  const v1::Base& base() const { return base_; }
  const BaseTexts& texts() const { return texts_; }
  // It can be false only under WeightAccess::kOnlyIfCached. tensors() is then empty.
  bool has_weights() const { return has_weights_; }
  const Safetensors& tensors() const { return tensors_; }

  // Empty if the base has no such file.
  std::optional<Path> Find(const std::string& file) const;

  // The tokenizer's files and the generation settings, which belong beside any copy of the weights. The keys
  // are paths relative to the base.
  std::map<std::string, Path> Companions() const;

 private:
  Path Require(const std::string& file) const;
  bool HasFile(const std::string& file) const;
  std::map<std::string, Path> FindChatTemplateFiles() const;
  Json ReadJsonObject(const std::string& file) const;  // {} if the base has no such file.
  std::string ReadTokenizerSettings() const;
  std::set<std::string> ListWeightFiles() const;
  // Empty unless the hub lists the hash of each of `files`.
  std::vector<std::string> GetListedHashes(const std::set<std::string>& files) const;

  std::optional<HubModel> hub_;
  v1::Base base_;
  BaseTexts texts_;
  bool has_weights_ = true;
  Safetensors tensors_;
};

}  // namespace graft
