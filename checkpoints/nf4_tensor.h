#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoints/safetensors.h"

namespace graft {

// A matrix as bitsandbytes saves it in NF4: packed codes under its own name, and their scales and tables
// under longer ones. Everything throws InputError.
class Nf4Tensor {
 public:
  // Empty if that tensor is not quantized. `tensors` must outlive the result.
  static std::optional<Nf4Tensor> Find(const Safetensors& tensors, const std::string& name);

  // [outputs, inputs], also for the modules that are otherwise stored transposed.
  const Shape& shape() const { return shape_; }
  std::vector<float> Decode() const;

 private:
  Nf4Tensor(const Safetensors& tensors, std::string name, const std::string& state);

  std::vector<float> Floats(const char* suffix, int64_t count) const;
  std::string Bytes(const char* suffix, int64_t count) const;
  std::vector<float> Scales(int64_t blocks) const;

  const Safetensors& tensors_;
  std::string name_;
  Shape shape_;
  int64_t nested_block_ = 0;  // 0 unless the scales are quantized too.
  float nested_offset_ = 0;
};

}  // namespace graft
