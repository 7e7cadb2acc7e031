#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace graft {

using Path = std::filesystem::path;

// An open file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

inline constexpr size_t kPieceBytes = 1 << 20;  // It fits in a gRPC message.

template <typename Visit>
void ForEachPiece(std::string_view bytes, const Visit& visit) {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) visit(bytes.substr(at, kPieceBytes));
}

// A regular file, open for reading. Throws InputError, naming the path, if it cannot be read or is too large.
class InputFile {
 public:
  explicit InputFile(const Path& path, size_t limit_bytes = SIZE_MAX);

  const Path& path() const { return path_; }
  size_t size() const { return size_; }

  // Reads exactly `count` bytes. Any thread may call it.
  void Read(size_t offset, size_t count, void* to) const;
  std::string Read(size_t offset, size_t count) const;

  // Calls `visit` with each piece of the file in turn.
  template <typename Visit>
  void ForEachPiece(const Visit& visit) const {
    for (size_t at = 0; at < size_; at += kPieceBytes) visit(Read(at, std::min(kPieceBytes, size_ - at)));
  }

 private:
  Path path_;
  Descriptor descriptor_;
  size_t size_;
};

// A file or folder with a unique name inside `parent`, removed unless it was moved into place.
// It does not exist until someone creates it.
class TemporaryPath {
 public:
  explicit TemporaryPath(const Path& parent);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const Path& path() const { return path_; }

  // Syncs, then replaces `destination` in one step: a crash leaves the old content or the new.
  void MoveTo(const Path& destination);

 private:
  Path path_;
};

// Writes a file that appears whole or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& folder, int mode = 0666);

  void Append(std::string_view bytes);
  void CommitAs(const Path& destination);

 private:
  TemporaryPath temporary_;
  Descriptor descriptor_;
};

// A file in `folder` that has no name, so that nothing is left of it however the process ends.
class ScratchFile {
 public:
  explicit ScratchFile(const Path& folder);

  size_t size() const { return size_; }
  void Append(std::string_view bytes);
  void Read(size_t offset, std::span<char> to) const;

 private:
  TemporaryPath temporary_;
  Descriptor descriptor_;
  size_t size_ = 0;
};

// Keeps other processes from locking the same path, until it is destroyed or this process ends.
class FileLock {
 public:
  explicit FileLock(const Path& path);

  bool held() const { return held_; }

 private:
  Descriptor descriptor_;
  bool held_;
};

// Refuses a file of more than `limit_bytes` without reading it.
std::string ReadFile(const Path& path, size_t limit_bytes = size_t{1} << 31);
void WriteFile(const Path& path, std::string_view bytes, int mode = 0666);

// Whether `path` is `folder` or lies under it, going by the names alone.
bool IsInside(const Path& path, const Path& folder);

// To the most that is allowed. The usual 1,024 is too few for one connection a rank.
void RaiseOpenFileLimit();

std::string HostName();

// The value of an environment variable, or "".
std::string Environment(const char* name);

// 32 hexadecimal digits from the system's secure generator.
std::string RandomId();

}  // namespace graft
