#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "checkpoints/safetensors.h"
#include "common/files.h"

namespace graft {

// The little of HDF5 that a checkpoint needs: datasets that carry their own SHA-256, and a version.
// HDF5's Fletcher32 would need chunked storage, and covers no attribute.
//
// A failure to read throws InputError and a failure to write throws Error; both name the path. HDF5 may be
// built without thread safety, so a second file waits until the first is closed.
class Hdf5File {
 public:
  enum class Mode { kRead, kCreate };

  Hdf5File(const Path& path, Mode mode);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  // Call it after writing: the destructor cannot report a full disk.
  void Close();

  void WriteInteger(const char* attribute, int value);
  // 0 if the file has no such attribute.
  int ReadInteger(const char* attribute) const;

  void WriteText(const std::string& dataset, const std::string& text);
  std::string ReadText(const std::string& dataset) const;

  // T is float, double or uint8_t. Bytes are compressed.
  template <typename T>
  void Write(const std::string& dataset, const Shape& shape, std::span<const T> values);
  // Appends to `values`, and returns the shape.
  template <typename T>
  Shape Read(const std::string& dataset, std::vector<T>& values) const;

 private:
  class Handle;

  template <typename Result>
  Result Check(Result result) const;
  Handle Own(int64_t id) const;
  Handle Timeless(int64_t kind) const;
  Handle TextType(size_t bytes) const;
  void WriteAttribute(int64_t object, const char* name, int64_t type, const void* value);
  void WriteDataset(const std::string& name, int64_t type, const Shape& shape, std::string_view bytes,
                    bool compressed = false);
  Handle OpenDataset(const std::string& name, Shape& shape) const;
  void ReadVerified(const Handle& dataset, const std::string& name, int64_t type,
                    std::span<std::byte> bytes) const;

  std::unique_lock<std::mutex> lock_;
  Path path_;
  Mode mode_;
  size_t file_bytes_ = 0;
  int64_t file_ = -1;
};

}  // namespace graft
