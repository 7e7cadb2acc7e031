#include "checkpoints/hub.h"

#include <algorithm>

#include "common/error.h"
#include "common/sha256.h"
#include "common/text.h"

namespace graft {
namespace {

constexpr int kTreeFormatVersion = 1;  // Of huggingface_hub's trees/COMMIT.json.

std::string EnvironmentOr(const char* name, const std::string& fallback) {
  const std::string value = Environment(name);
  return value.empty() ? fallback : value;
}

Path GetPathVariable(const char* name, const Path& fallback) {
  const std::string value = EnvironmentOr(name, fallback);
  return value.starts_with("~/") ? Environment("HOME") + value.substr(1) : value;
}

Path HubHome() {
  return GetPathVariable("HF_HOME", GetPathVariable("XDG_CACHE_HOME", "~/.cache") / "huggingface");
}

Path GetModelDirectory(const std::string& id) {
  std::string name = "models--" + id;
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return GetPathVariable("HF_HUB_CACHE", GetPathVariable("HUGGINGFACE_HUB_CACHE", HubHome() / "hub")) / name;
}

std::string ReadWord(const Path& path) {
  return is_regular_file(path) ? std::string(Trim(ReadFile(path))) : "";
}

std::string ReadHubToken() {
  const std::string token(Trim(Environment("HF_TOKEN")));
  return token.empty() ? ReadWord(GetPathVariable("HF_TOKEN_PATH", HubHome() / "token")) : token;
}

bool IsOfflineMode() {
  const std::string value = Lower(EnvironmentOr("HF_HUB_OFFLINE", Environment("TRANSFORMERS_OFFLINE")));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// For metadata that can be requested again. The cache may be read-only.
void TryWriteMetadata(const Path& path, std::string_view content) {
  try {
    WriteFile(path, content);
  } catch (const std::runtime_error&) {
    return;
  }
}

// Empty if the file is missing, damaged or in a later format.
std::optional<HubListing> ReadListing(const Path& path) {
  if (!is_regular_file(path)) return std::nullopt;
  try {
    const Json tree = ParseJson(ReadFile(path), path.string());
    if (tree.at("format_version") != kTreeFormatVersion) return std::nullopt;
    HubListing listing;
    for (const auto& [name, file] : tree.at("files").items())
      listing[name] = {file.at("size"), file.at("blob_id"), ValueOr<std::string>(file, "lfs_sha256", "")};
    return listing;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string SerializeListing(const HubListing& listing) {
  Json files = Json::object();
  for (const auto& [name, file] : listing) {
    files[name] = {{"size", file.size_bytes}, {"blob_id", file.blob_id}};
    if (!file.sha256.empty())
      files[name].update({{"lfs_sha256", file.sha256}, {"lfs_size", file.size_bytes}});
  }
  return Dump({{"format_version", kTreeFormatVersion}, {"files", files}}, 1);
}

// The hub masks the hashes of a gated model's files for a caller without access.
bool HasValidEtags(const HubListing& listing) {
  return std::ranges::all_of(listing,
                             [](const auto& entry) { return IsPlainPath(entry.second.GetEtag(), 1); });
}

}  // namespace

bool HubModel::IsId(const std::string& name) {
  const size_t at = name.find('@');
  return IsPlainPath(name.substr(0, at), 2) &&
         (at == std::string::npos || IsPlainPath(name.substr(at + 1), 8));
}

HubModel::HubModel(const std::string& name)
    : id_(name.substr(0, name.find('@'))),
      directory_(GetModelDirectory(id_)),
      client_(EnvironmentOr("HF_ENDPOINT", "https://huggingface.co"), ReadHubToken(), id_),
      offline_(IsOfflineMode()) {
  PinCommit(id_ == name ? "main" : name.substr(id_.size() + 1));
  LoadListing();
}

void HubModel::PinCommit(const std::string& revision) {
  const Path reference = directory_ / "refs" / revision;
  commit_ = IsCommit(revision) ? revision : ReadWord(reference);
  const bool cached = IsCommit(commit_) && IsCached("config.json");
  if (cached && (offline_ || IsCommit(revision))) return;
  if (offline_) {
    throw InputError(
        "{0} is not a folder, and its revision {1} is not in the cache at {2}, and HF_HUB_OFFLINE is set. "
        "Run graft fetch {0}@{1} where the hub can be reached.",
        id_, revision, directory_.parent_path().string());
  }
  const std::string latest =
      cached ? client_.TryResolveCommit(revision).value_or(commit_) : client_.ResolveCommit(revision);
  if (latest != commit_) TryWriteMetadata(reference, latest);
  commit_ = latest;
}

void HubModel::LoadListing() {
  const Path path = directory_ / "trees" / (commit_ + ".json");
  listing_ = ReadListing(path);
  if (listing_ && HasValidEtags(*listing_)) return;
  if (offline_) {
    snapshot_is_complete_ = true;
    return;
  }
  const bool cached = IsCached("config.json");
  if (cached && !client_.IsReachable(commit_)) {
    hub_failure_ = "the hub cannot be reached";
    // Earlier versions of huggingface_hub cached no listing. Only a download of a whole repository has these
    // files.
    snapshot_is_complete_ = IsCached(".gitattributes") || IsCached("README.md");
    return;
  }
  try {
    listing_ = client_.ListFiles(commit_);
  } catch (const Error& error) {
    if (!cached) throw;
    hub_failure_ = error.what();
  }
  if (listing_ && HasValidEtags(*listing_)) TryWriteMetadata(path, SerializeListing(*listing_));
}

bool HubModel::IsCached(const std::string& file) const { return exists(GetSnapshotDirectory() / file); }

std::optional<HubFile> HubModel::DescribeFile(const std::string& file) const {
  if (listing_) return listing_->contains(file) ? std::optional(listing_->at(file)) : std::nullopt;
  if (snapshot_is_complete_) return std::nullopt;
  // graft 0.1.0 wrote this marker after any 404, so it is trusted only if the hub cannot be asked.
  const Path absence_marker = directory_ / ".no_exist" / commit_ / file;
  if (hub_failure_.empty()) {
    std::optional<HubFile> description = client_.DescribeFile(commit_, file);
    if (!description) TryWriteMetadata(absence_marker, "");
    return description;
  }
  if (exists(absence_marker)) return std::nullopt;
  throw Error(
      "the cache does not record whether {} has {}: {}. To use the cached files as they are, set "
      "HF_HUB_OFFLINE=1.",
      id_, file, hub_failure_);
}

std::set<std::string> HubModel::ListDirectory(const std::string& directory,
                                              const std::string& expected_name) const {
  std::set<std::string> files;
  if (listing_) {
    for (const auto& [name, description] : *listing_) {
      if (Path(name).parent_path() == directory) files.insert(name);
    }
    return files;
  }
  const std::string expected_file = directory + "/" + expected_name;
  if (hub_failure_.empty() && DescribeFile(expected_file)) files.insert(expected_file);
  if (IsCached(directory)) {
    for (const auto& entry : std::filesystem::directory_iterator(GetSnapshotDirectory() / directory))
      files.insert(directory / entry.path().filename());
  }
  return files;
}

std::optional<Path> HubModel::Fetch(const std::string& file) const {
  Path link = GetSnapshotDirectory() / file;
  if (exists(link)) return link;
  const std::optional<HubFile> description = DescribeFile(file);
  if (!description) return std::nullopt;
  if (offline_) {
    throw InputError(
        "{0} of {1} is not in the cache at {2}, and HF_HUB_OFFLINE is set. Run graft fetch {1}@{3} where the "
        "hub can "
        "be reached.",
        file, id_, directory_.parent_path().string(), commit_);
  }
  if (!IsPlainPath(description->GetEtag(), 1))
    throw InputError("the hub withholds the hash of {} of {}. For a gated model, set HF_TOKEN.", file, id_);

  const Path blob = directory_ / "blobs" / description->GetEtag();
  try {
    if (!exists(blob)) DownloadBlob(file, *description, blob);
    const TemporaryPath new_link(link.parent_path());  // Other ranks may be creating the same link.
    create_symlink(blob.lexically_relative(link.parent_path()), new_link.path());
    rename(new_link.path(), link);
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error("cannot add {} of {} to the cache at {}: {}. Set HF_HUB_CACHE to a writable directory.", file,
                id_, directory_.parent_path().string(), error.code().message());
  }
  return link;
}

void HubModel::DownloadBlob(const std::string& file, const HubFile& description, const Path& blob) const {
  const Path lock_directory = directory_.parent_path() / ".locks" / directory_.filename();
  create_directories(lock_directory);
  create_directories(blob.parent_path());
  const DownloadLock lock(lock_directory / (description.GetEtag() + ".lock"));
  const Path partial_path = blob.string() + ".incomplete";
  // The second attempt starts from an empty file, since the first may have continued a damaged one.
  for (int attempt = 0; attempt < 2 && !exists(blob); ++attempt) {
    ResumableFile partial(partial_path);
    if (partial.size() < description.size_bytes)
      client_.DownloadFile(commit_, file, description.size_bytes, partial);
    if (exists(blob)) return;  // Another process finished first, on a file system without locks.
    if (partial.size() == description.size_bytes &&
        (description.sha256.empty() || HashFile(partial_path) == description.sha256)) {
      partial.CommitAs(blob);
    } else {
      remove(partial_path);
    }
  }
  if (!exists(blob)) throw Error("{} of {} arrived damaged. Try again.", file, id_);
}

}  // namespace graft
