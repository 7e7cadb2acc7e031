#pragma once

#include <string_view>

#include "common/files.h"

namespace graft {

// A temporary directory inside an output directory, for files that are then renamed into it. It holds the
// output directory's lock, so collections take turns, and it removes what a killed one left behind.
class StagingDirectory {
 public:
  explicit StagingDirectory(const Path& output_directory);
  StagingDirectory(const StagingDirectory&) = delete;
  StagingDirectory& operator=(const StagingDirectory&) = delete;
  ~StagingDirectory();

  const Path& path() const { return path_; }

  // Replaces `destination` atomically, with no temporary file beside it.
  void WriteFile(const Path& destination, std::string_view bytes) const;

 private:
  Descriptor lock_;
  Path path_;
};

}  // namespace graft
