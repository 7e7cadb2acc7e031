#include "cli/adapter_file.h"

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "engine/exchange/import.h"

namespace graft {
namespace {

// `name` is a PEFT folder's base_model_name_or_path, with any revision.
bool NamesBase(const std::string& name, const v1::Base& base) {
  std::error_code ignored;
  if (std::filesystem::equivalent(name, base.name(), ignored)) return true;
  const size_t at = name.find('@');
  const std::string revision = at == std::string::npos ? "" : name.substr(at + 1);
  return Lower(name.substr(0, at)) == Lower(base.name()) &&
         (!IsCommit(revision) || revision == base.revision());
}

// Only a warning, since copies of one base are published under many names.
Checkpoint ImportPeftForBase(const Path& path, const StoredBase& base, const std::string& quantization) {
  Checkpoint checkpoint = ImportPeft(path, base, quantization);
  const std::string name = PeftBaseName(path);
  if (!name.empty() && !NamesBase(name, base.files().base())) {
    LogWarning(
        "{} names the base {:.200}, and is being used with {}. It works only if they have the same weights.",
        path.string(), name, BaseFiles::PinnedName(base.files().base()));
  }
  return checkpoint;
}

}  // namespace

bool IsAdapterFile(const std::string& name, const Path& path) {
  return name.ends_with(".h5") || name.contains('/') || is_regular_file(path) || IsPeftFolder(path);
}

Path CheckpointPath(const Path& path) { return is_directory(path) ? path / "adapter.h5" : path; }

Checkpoint ReadAdapterCheckpoint(const Path& path) {
  if (!exists(path) && path.extension() != ".h5") {
    throw InputError(
        "cannot read {}: No such file or directory. Adapters must be local. For one on the hub, run hf "
        "download "
        "OWNER/NAME --local-dir DIR, and give DIR.",
        path.string());
  }
  const Path directory = absolute(path).parent_path();
  if (is_regular_file(path) && path.extension() != ".h5" && IsPeftFolder(directory)) {
    throw InputError("{} is one file of a PEFT adapter. Give its folder, {}.", path.string(),
                     path.has_parent_path() ? path.parent_path().string() : ".");
  }
  if (path.extension() == ".safetensors" ||
      (is_directory(path) && exists(path / "adapter_model.safetensors"))) {
    throw InputError(
        "{}: a PEFT adapter is a folder with both adapter_config.json and adapter_model.safetensors",
        path.string());
  }
  return ReadCheckpoint(CheckpointPath(path));
}

Checkpoint ReadAdapter(const Path& path, const StoredBase& base, const std::string& quantization) {
  return IsPeftFolder(path) ? ImportPeftForBase(path, base, quantization) : ReadAdapterCheckpoint(path);
}

Checkpoint ReadAdapterFor(const Path& path, const StoredBase& base) {
  Checkpoint checkpoint = ReadAdapter(path, base, "none");
  if (checkpoint.job.base().fingerprint() != base.files().base().fingerprint())
    throw InputError("{} was made for {}, whose weights are not those of {}", path.string(),
                     checkpoint.job.base().name(), base.files().base().name());
  return checkpoint;
}

AdapterOnBase AdapterOnBase::Open(const Path& path, const std::string& base_name, WeightAccess access) {
  if (IsPeftFolder(path)) {
    const std::string name = base_name.empty() ? PeftBaseName(path) : base_name;
    if (name.empty())
      throw InputError("{}: adapter_config.json names no base. Give one with --base.", path.string());
    StoredBase base(name, access);
    Checkpoint checkpoint = ImportPeftForBase(path, base, "none");  // As PEFT itself would load it.
    return {std::move(checkpoint), std::move(base)};
  }
  Checkpoint checkpoint = ReadAdapterCheckpoint(path);
  StoredBase base =
      At(path.string(), [&] { return StoredBase::Matching(checkpoint.job.base(), base_name, access); });
  return {std::move(checkpoint), std::move(base)};
}

}  // namespace graft
