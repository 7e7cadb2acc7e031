#include "common/files.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "common/error.h"
#include "common/text.h"

namespace graft {
namespace {

std::string LastFailure() { return std::generic_category().message(errno); }

void Sync(const Path& path) {
  const Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fsync(descriptor.number()) != 0) throw Error("cannot write {}: {}", path.string(), LastFailure());
}

Path FolderOf(const Path& path) { return std::filesystem::absolute(path).parent_path(); }

int Create(const Path& path, int mode) {
  const int number = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (number < 0) throw Error("cannot write in {}: {}", path.parent_path().string(), LastFailure());
  return number;
}

void ReadExactly(const Descriptor& file, const Path& path, size_t offset, std::span<char> to) {
  for (size_t done = 0; done < to.size();) {
    const ssize_t got = pread(file.number(), &to[done], to.size() - done, static_cast<off_t>(offset + done));
    if (got < 0) throw Error("cannot read {}: {}", path.string(), LastFailure());
    if (got == 0) throw InputError("{} is cut off at byte {}", path.string(), offset + done);
    done += got;
  }
}

void WriteAll(const Descriptor& file, const Path& path, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number(), bytes.data(), bytes.size());
    if (written < 0) throw Error("cannot write {}: {}", path.string(), LastFailure());
    bytes.remove_prefix(written);
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

InputFile::InputFile(const Path& path, size_t limit_bytes)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.number() < 0 || fstat(descriptor_.number(), &status) != 0) {
    throw InputError("cannot read {}: {}", path.string(), LastFailure());
  }
  if (!S_ISREG(status.st_mode)) throw InputError("cannot read {}: it is not a file", path.string());
  size_ = status.st_size;
  if (size_ > limit_bytes) {
    throw InputError("{} is {}, and the limit for such a file is {}", path.string(), ByteSize(size_),
                     ByteSize(limit_bytes));
  }
}

void InputFile::Read(size_t offset, size_t count, void* to) const {
  ReadExactly(descriptor_, path_, offset, {static_cast<char*>(to), count});
}

std::string InputFile::Read(size_t offset, size_t count) const {
  std::string bytes(count, '\0');
  Read(offset, count, bytes.data());
  return bytes;
}

TemporaryPath::TemporaryPath(const Path& parent) : path_(parent / (".graft-" + RandomId() + ".partial")) {
  std::filesystem::create_directories(parent);
}

TemporaryPath::~TemporaryPath() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void TemporaryPath::MoveTo(const Path& destination) {
  Sync(path_);
  // rename() refuses to replace a folder that has content. After an exchange the destructor removes it.
  const bool exchange = is_directory(path_) && is_directory(destination);
  if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, destination.c_str(), exchange ? RENAME_EXCHANGE : 0) !=
      0) {
    if (!exchange || errno != EINVAL) throw Error("cannot write {}: {}", destination.string(), LastFailure());
    const TemporaryPath old(FolderOf(destination));  // NFS cannot exchange.
    std::filesystem::rename(destination, old.path());
    std::filesystem::rename(path_, destination);
  }
  Sync(FolderOf(destination));
}

AtomicFile::AtomicFile(const Path& folder, int mode)
    : temporary_(folder), descriptor_(Create(temporary_.path(), mode)) {}

void AtomicFile::Append(std::string_view bytes) {
  WriteAll(descriptor_, temporary_.path(), bytes);
  // Only a head start for the disk. Committing waits for it, and reports any failure.
  if (bytes.size() >= kPieceBytes) sync_file_range(descriptor_.number(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::CommitAs(const Path& destination) { temporary_.MoveTo(destination); }

ScratchFile::ScratchFile(const Path& folder)
    : temporary_(folder), descriptor_(Create(temporary_.path(), 0600)) {
  std::filesystem::remove(temporary_.path());
}

void ScratchFile::Append(std::string_view bytes) {
  WriteAll(descriptor_, temporary_.path(), bytes);
  size_ += bytes.size();
}

void ScratchFile::Read(size_t offset, std::span<char> to) const {
  ReadExactly(descriptor_, temporary_.path(), offset, to);
}

FileLock::FileLock(const Path& path) : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  held_ = descriptor_.number() >= 0 && flock(descriptor_.number(), LOCK_EX | LOCK_NB) == 0;
  if (!held_ && errno != EWOULDBLOCK) throw Error("cannot lock {}: {}", path.string(), LastFailure());
}

std::string ReadFile(const Path& path, size_t limit_bytes) {
  const InputFile file(path, limit_bytes);
  return file.Read(0, file.size());
}

void WriteFile(const Path& path, std::string_view bytes, int mode) {
  AtomicFile file(FolderOf(path), mode);
  file.Append(bytes);
  file.CommitAs(path);
}

bool IsInside(const Path& path, const Path& folder) {
  const Path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string RandomId() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("the system has no random numbers to give");
  return Hex(bytes);
}

}  // namespace graft
