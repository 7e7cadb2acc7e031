#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/base_tensors.h"
#include "kernels/device.h"

namespace graft {

struct FrozenLinear {
  FrozenMatrix weight;
  const float* bias = nullptr;
  std::optional<FrozenMatrix> dequantized;  // A copy of `weight` in the compute type, while it is cached.
};

// The format of a model's linears for nf4, int8, fp8 or none. Throws InputError for any other word.
Format LinearFormat(const std::string& quantization, Type compute_type);

// A base model's weights on a device. Linears are quantized; embeddings and the head are not.
class FrozenModel {
 public:
  // Reads one tensor at a time. With no reader the weights are only allocated, as a counting device needs.
  FrozenModel(Device& device, ModelSpec spec, const std::string& quantization, const WeightReader& read);

  const ModelSpec& spec() const { return spec_; }
  size_t bytes() const { return bytes_; }

  // A cache of the quantized linears in the compute type. It changes no result, and bytes() does not count
  // it.
  size_t CountCacheBytes() const;
  bool has_cache() const { return cache_ != nullptr; }
  void BuildCache();  // Throws OutOfMemory.
  void DropCache();

  Matrix embedding() const { return embedding_.Dense(); }
  Matrix position_embedding() const { return position_embedding_.Dense(); }  // May be absent.
  const FrozenLinear& head() const { return head_; }
  const FrozenLinear& linear(int index) const { return linears_[index]; }
  const ops::NormWeights& norm(int index) const { return norms_[index]; }
  // A LayerNorm of the model's width, with no scale or bias.
  const ops::NormWeights& plain_norm() const { return plain_norm_; }

  // The table of one of the spec's rotaries, for ops::Rotary.
  Matrix rotary_angles(int index) const { return rotary_tables_[index].second; }
  // Makes those tables reach `positions`. Contexts are far longer than most examples, so they grow on demand.
  void CoverPositions(int positions);

 private:
  template <typename T>
  T* Allocate(int64_t count);
  FrozenMatrix AllocateMatrix(Format format, int rows, int columns);
  void Store(const ValueReader& read, const FrozenMatrix& to);
  FrozenMatrix LoadTable(const WeightReader& read, const std::string& module, int rows, Type type);
  void LoadVector(const WeightReader& read, const std::string& name, int count, float* to, float offset = 0);
  void LoadLinear(const WeightReader& read, const LinearSpec& linear, Format format);
  void LoadNorm(const WeightReader& read, const NormSpec& norm);

  Device& device_;
  ModelSpec spec_;
  std::vector<Buffer> buffers_;
  size_t bytes_ = 0;
  Buffer cache_;
  FrozenMatrix embedding_, position_embedding_;
  FrozenLinear head_;
  std::vector<FrozenLinear> linears_;
  std::vector<ops::NormWeights> norms_;
  ops::NormWeights plain_norm_;
  std::vector<std::pair<Buffer, Matrix>> rotary_tables_;
};

// What `values`, a whole matrix, become when they are stored in `format` and decoded again.
std::vector<float> Requantized(std::vector<float> values, int rows, Format format, bool decoded = false);

}  // namespace graft
