#include "coordinator/artifacts.h"

#include <chrono>

#include "checkpoints/checkpoint.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"

namespace graft {
namespace {

using FileClock = std::filesystem::file_time_type::clock;

constexpr double kBlobAgeSeconds = 24 * 3600;

void RemoveUnused(const Path& folder, double age_seconds, const auto& is_in_use) {
  std::error_code gone;  // Files come and go while we look.
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file(gone) || is_in_use(entry.path())) continue;
    const auto written = entry.last_write_time(gone);
    if (!gone && std::chrono::duration<double>(FileClock::now() - written).count() >= age_seconds)
      remove(entry.path(), gone);
  }
}

}  // namespace

Artifacts::Artifacts(Path folder) : folder_(std::move(folder)) {
  remove_all(scratch_directory());
  create_directories(blob_directory());
  create_directories(checkpoint_folder());
}

Path Artifacts::BlobPath(const std::string& owner, const std::string& hash) const {
  if (!IsHash(hash)) throw InputError("\"{:.80}\" is not a SHA-256 hash", hash);
  return blob_directory() / owner / hash;
}

// The jobs of one submission share their blobs, which should not be hashed once for each job.
bool Artifacts::WasJustVerified(const Path& path, FileTime modified_at) const {
  constexpr std::chrono::seconds kVerificationLifetime(5);
  const FileTime oldest = FileClock::now() - kVerificationLifetime;
  const std::scoped_lock lock(mutex_);
  std::erase_if(verified_at_, [&](const auto& entry) { return entry.second < oldest; });
  const auto found = verified_at_.find(path);
  return found != verified_at_.end() && found->second == modified_at;
}

bool Artifacts::Touch(const std::string& owner, const std::string& hash) const {
  const Path path = BlobPath(owner, hash);
  std::error_code missing;
  const FileTime modified_at = last_write_time(path, missing);
  if (missing) return false;
  if (WasJustVerified(path, modified_at)) return true;
  if (HashFile(path) != hash) {
    LogWarning("removing {}: its content does not match its SHA-256", path.string());
    remove(path, missing);
    return false;
  }
  const FileTime now = FileClock::now();
  last_write_time(path, now, missing);
  const std::scoped_lock lock(mutex_);
  verified_at_[path] = now;
  return !missing;
}

Path Artifacts::RequireBlob(const std::string& owner, const std::string& hash) const {
  if (!Touch(owner, hash)) {
    throw InputError("the file with hash {} has not been uploaded, or was damaged. Submit the job again.",
                     hash);
  }
  return BlobPath(owner, hash);
}

void Artifacts::ShareBlob(const std::string& owner, const std::string& hash) const {
  const Path destination = BlobPath(owner, hash);
  create_directories(destination.parent_path());
  for (const auto& user : std::filesystem::directory_iterator(blob_directory())) {
    if (!exists(destination) && exists(user.path() / hash)) create_hard_link(user.path() / hash, destination);
  }
}

Artifacts::BlobWriter::BlobWriter(const Artifacts& artifacts, const std::string& owner)
    : folder_(artifacts.blob_directory() / owner), file_(folder_) {}

void Artifacts::BlobWriter::Append(std::string_view bytes) {
  bytes_ += bytes.size();
  if (bytes_ > kBlobLimitBytes) throw InputError("an upload may be at most {}", ByteSize(kBlobLimitBytes));
  file_.Append(bytes);
  hash_.Add(bytes);
}

std::string Artifacts::BlobWriter::Commit() {
  std::string hash = hash_.Finish();
  file_.CommitAs(folder_ / hash);
  return hash;
}

std::set<std::string> Artifacts::ListCheckpoints() const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(checkpoint_folder())) {
    if (entry.path().extension() == ".h5") names.insert(entry.path().filename());
  }
  return names;
}

bool Artifacts::IsCheckpointIntact(const v1::StoredCheckpoint& checkpoint) const {
  const Path path = checkpoint_folder() / checkpoint.name();
  if (!is_regular_file(path)) return false;
  if (!checkpoint.hash().empty()) return HashFile(path) == checkpoint.hash();
  try {
    ReadCheckpoint(path);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void Artifacts::QuarantineCheckpoint(const std::string& name) const {
  const Path source = checkpoint_folder() / name;
  if (!exists(source)) return;
  const Path destination = folder_ / "damaged" / name;
  create_directories(destination.parent_path());
  rename(source, destination);
  LogWarning("moved the damaged checkpoint {} to {}", name, destination.string());
}

void Artifacts::Sweep(const std::set<Path>& in_use, double temporary_age_seconds) const {
  RemoveUnused(blob_directory(), kBlobAgeSeconds, [&](const Path& path) { return in_use.contains(path); });
  RemoveUnused(checkpoint_folder(), temporary_age_seconds,
               [](const Path& path) { return path.extension() == ".h5"; });
}

}  // namespace graft
