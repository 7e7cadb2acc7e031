#pragma once

#include <optional>
#include <set>
#include <string>

#include "checkpoints/hub_client.h"
#include "common/files.h"

namespace graft {

// One commit of a model on the Hugging Face hub, seen through the cache that huggingface_hub uses, and
// configured by the same environment variables. A failed request never makes a file count as absent.
class HubModel {
 public:
  // "name" or "owner/name", optionally with "@revision".
  static bool IsId(const std::string& name);

  // Pins the revision to a commit: the hub's, or if the hub cannot be reached, the one in the cache.
  explicit HubModel(const std::string& name);

  const std::string& id() const { return id_; }
  const std::string& commit() const { return commit_; }

  bool IsCached(const std::string& file) const;
  // Downloads nothing. Empty if the model has no such file.
  std::optional<HubFile> DescribeFile(const std::string& file) const;
  // The paths of the files that are directly in `directory`. An endpoint with no listing API can only be
  // asked for a name, which is `expected_name`.
  std::set<std::string> ListDirectory(const std::string& directory, const std::string& expected_name) const;

  // Downloads the file unless it is in the cache. Empty if the model has no such file.
  std::optional<Path> Fetch(const std::string& file) const;

 private:
  Path GetSnapshotDirectory() const { return directory_ / "snapshots" / commit_; }
  void PinCommit(const std::string& revision);
  void LoadListing();
  void DownloadBlob(const std::string& file, const HubFile& description, const Path& blob) const;

  std::string id_, commit_;
  Path directory_;
  HubClient client_;
  bool offline_;
  std::optional<HubListing> listing_;
  // Without a listing: why the hub cannot be asked about a file, or "" if it can.
  std::string hub_failure_;
  bool snapshot_is_complete_ =
      false;  // Without a listing: whether every file that is not cached counts as absent.
};

}  // namespace graft
