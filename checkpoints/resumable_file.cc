#include "checkpoints/resumable_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "common/error.h"
#include "common/log.h"

namespace graft {
namespace {

[[noreturn]] void ThrowWriteFailure(const Path& path) {
  throw Error("cannot write {}: {}", path.string(), std::generic_category().message(errno));
}

}  // namespace

ResumableFile::ResumableFile(const Path& path)
    : path_(path), descriptor_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_.number() < 0) ThrowWriteFailure(path_);
  size_ = file_size(path_);
}

void ResumableFile::Write(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t byte_count =
        pwrite(descriptor_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (byte_count < 0) ThrowWriteFailure(path_);
    bytes.remove_prefix(byte_count);
    offset += byte_count;
  }
  size_ = std::max(size_, offset);
}

void ResumableFile::CommitAs(const Path& destination) {
  if (fsync(descriptor_.number()) != 0) ThrowWriteFailure(path_);
  std::filesystem::rename(path_, destination);
}

DownloadLock::DownloadLock(const Path& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (flock(descriptor_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  LogInfo("waiting for another process's download, which holds {}", path.string());
  while (flock(descriptor_.number(), LOCK_EX) != 0 && errno == EINTR) continue;
}

}  // namespace graft
