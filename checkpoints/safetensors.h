#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/files.h"

namespace graft {

using Shape = std::vector<int64_t>;

// The tensors of one or more safetensors files. Only headers are held in memory.
class Safetensors {
 public:
  // Throws InputError if the file is not whole and well-formed.
  void Add(const Path& path);

  // Null if there is no such tensor.
  const Shape* FindShape(const std::string& name) const;
  bool IsBFloat16(const std::string& name) const { return entries_.at(name).dtype == "BF16"; }

  // Fills `values` from element `first` on. Throws InputError unless they are finite floating-point numbers.
  void Read(const std::string& name, int64_t first, std::span<float> values) const;
  // A tensor of any type, as it is stored.
  std::string ReadBytes(const std::string& name) const;

  std::vector<std::string> names() const;

 private:
  struct Entry {
    std::shared_ptr<const InputFile> file;
    std::string dtype;
    Shape shape;
    size_t offset, bytes;
  };

  std::map<std::string, Entry> entries_;
};

struct TensorToWrite {
  std::string name;
  Shape shape;
  std::function<std::vector<float>()> values;  // Called once, so that one tensor is in memory at a time.
};

void WriteSafetensors(const Path& path, std::span<const TensorToWrite> tensors, bool as_bfloat16 = false);

}  // namespace graft
