#pragma once

#include <cstdint>
#include <string_view>

#include "common/files.h"

namespace graft {

// A download in progress. Its content outlives the process, so that the next attempt can continue it. Every
// byte is written at its own offset, so two writers of the same content do not corrupt it where locks are
// unsupported.
class ResumableFile {
 public:
  // Creates the file if it does not exist. Throws Error.
  explicit ResumableFile(const Path& path);

  uint64_t size() const { return size_; }
  // `offset` is at most size().
  void Write(uint64_t offset, std::string_view bytes);
  // Syncs the file, and renames it.
  void CommitAs(const Path& destination);

 private:
  Path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
};

// Waits for an exclusive flock(2) on `path`, and holds it until destruction. It only prevents duplicate
// downloads, so it does nothing on a file system without locks.
class DownloadLock {
 public:
  explicit DownloadLock(const Path& path);

 private:
  Descriptor descriptor_;
};

}  // namespace graft
