#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "common/files.h"
#include "common/sha256.h"
#include "graft/v1/cluster.pb.h"

namespace graft {

inline constexpr uint64_t kBlobLimitBytes = uint64_t{16} << 30;

// The coordinator's files: each user's blobs, named by their hashes, and the jobs' checkpoints. No name in a
// request becomes a path unless it is a hash. Any thread may call it.
class Artifacts {
 public:
  explicit Artifacts(Path folder);

  // Throws InputError unless `hash` is one.
  Path BlobPath(const std::string& owner, const std::string& hash) const;
  // Whether the blob exists and has that hash. If so it counts as just used, and will stay for another day.
  // A damaged blob is removed, so that the next submission uploads it again.
  bool Touch(const std::string& owner, const std::string& hash) const;
  // Throws InputError unless Touch succeeds.
  Path RequireBlob(const std::string& owner, const std::string& hash) const;
  // Gives `owner` the blob if any user has it.
  void ShareBlob(const std::string& owner, const std::string& hash) const;

  class BlobWriter {
   public:
    BlobWriter(const Artifacts& artifacts, const std::string& owner);

    // Throws InputError past kBlobLimitBytes.
    void Append(std::string_view bytes);
    // Returns the hash.
    std::string Commit();

   private:
    Path folder_;
    AtomicFile file_;
    Sha256 hash_;
    uint64_t bytes_ = 0;
  };

  Path checkpoint_folder() const { return folder_ / "checkpoints"; }
  Path blob_directory() const { return folder_ / "blobs"; }
  // For temporary files that no sweep removes. It is emptied at start.
  Path scratch_directory() const { return folder_ / "scratch"; }

  // The file names in checkpoint_folder(), without temporary files.
  std::set<std::string> ListCheckpoints() const;
  // Whether the file exists and matches its hash, or without a hash, its own checksums.
  bool IsCheckpointIntact(const v1::StoredCheckpoint& checkpoint) const;
  // Moves the file, if it exists, to damaged/, where nothing removes it.
  void QuarantineCheckpoint(const std::string& name) const;

  // Removes the blobs that are not in `in_use` and have not been used for a day, and the temporary files
  // that are older than `temporary_age_seconds`. It never removes a checkpoint.
  void Sweep(const std::set<Path>& in_use, double temporary_age_seconds) const;

 private:
  using FileTime = std::filesystem::file_time_type;

  bool WasJustVerified(const Path& path, FileTime modified_at) const;

  Path folder_;
  mutable std::mutex mutex_;
  mutable std::map<Path, FileTime> verified_at_;  // A blob's modification time after its last verification.
};

}  // namespace graft
