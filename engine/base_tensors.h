#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "checkpoints/base_files.h"
#include "datasets/tokenizer/tokenizer.h"
#include "engine/models/model_spec.h"

// Between a model's spec and the files that hold its weights.
namespace graft {

// Fills `values` with the named tensor's elements from `first` on, as they are stored without quantization.
using WeightReader = std::function<void(const std::string& name, int64_t first, std::span<float> values)>;

struct BaseTensor {
  std::string name;
  Shape shape;
  const LinearSpec* linear = nullptr;  // If it holds the weights of a part of one.
};

// Every tensor that the model needs, under its full Hugging Face name.
std::vector<BaseTensor> TensorsOf(const ModelSpec& spec);

// A base on disk whose tensors are known to fit its configuration.
class StoredBase {
 public:
  // A folder or a hub id. Throws InputError.
  explicit StoredBase(const std::string& name, WeightAccess access = WeightAccess::kDownload);

  // The base that a job or an adapter was made on: from `name` if that is given, else from where it was then.
  // Throws InputError if the weights found are different ones.
  static StoredBase Matching(const v1::Base& base, const std::string& name = "",
                             WeightAccess access = WeightAccess::kDownload);

  const BaseFiles& files() const { return files_; }
  const ModelSpec& spec() const { return spec_; }
  // Requires files().has_weights(). Valid for as long as this object stays in place.
  WeightReader reader() const;

 private:
  std::string StoredName(const std::string& name) const;
  void CheckTensors(const std::string& name);
  // Whether the files hold a head with other values than the embedding.
  bool HasDistinctHead() const;

  ModelSpec spec_;
  BaseFiles files_;
};

Tokenizer TokenizerOf(const std::string& base_name, const BaseTexts& texts);
inline Tokenizer TokenizerOf(const StoredBase& base) {
  return TokenizerOf(base.files().base().name(), base.files().texts());
}

// One module's weights as [outputs, inputs], however they are stored.
std::vector<float> ReadLinearPart(const WeightReader& read, const LinearSpec& linear, const LinearPart& part);

std::vector<float> Transposed(std::span<const float> values, int rows, int columns);

}  // namespace graft
