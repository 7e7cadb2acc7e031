#include "cli/staging_directory.h"

#include <fcntl.h>
#include <sys/file.h>

namespace graft {
namespace {

constexpr const char* kStagingPrefix = ".graft-collect-";  // The Python client uses it too.

int CreateAndOpenDirectory(const Path& directory) {
  create_directories(directory);
  return open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

}  // namespace

StagingDirectory::StagingDirectory(const Path& output_directory)
    : lock_(CreateAndOpenDirectory(output_directory)),
      path_(output_directory / (kStagingPrefix + RandomId())) {
  // NFS cannot lock a directory. There, another staging directory may still be in use.
  if (flock(lock_.number(), LOCK_EX) != 0) return;
  for (const auto& entry : std::filesystem::directory_iterator(output_directory)) {
    if (entry.path().filename().string().starts_with(kStagingPrefix)) remove_all(entry.path());
  }
}

StagingDirectory::~StagingDirectory() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

void StagingDirectory::WriteFile(const Path& destination, std::string_view bytes) const {
  AtomicFile file(path_);
  file.Append(bytes);
  file.CommitAs(destination);
}

}  // namespace graft
