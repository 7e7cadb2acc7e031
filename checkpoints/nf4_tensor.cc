#include "checkpoints/nf4_tensor.h"

#include "common/json.h"

namespace graft {
namespace {

constexpr int64_t kSavedBlock = 64;

}  // namespace

std::optional<Nf4Tensor> Nf4Tensor::Find(const Safetensors& tensors, const std::string& name) {
  const std::string state = name + ".quant_state.bitsandbytes__nf4";
  if (tensors.FindShape(state) == nullptr) return std::nullopt;
  return Nf4Tensor(tensors, name, tensors.ReadBytes(state));
}

Nf4Tensor::Nf4Tensor(const Safetensors& tensors, std::string name, const std::string& state)
    : tensors_(tensors), name_(std::move(name)) {
  const Json settings = ParseJson(state, name_);
  ReadingJson(name_, [&] {
    if (settings.at("blocksize") != kSavedBlock)
      throw InputError("its NF4 blocks are not of {} weights", kSavedBlock);
    shape_ = settings.at("shape").get<Shape>();
    nested_block_ = ValueOr<int64_t>(settings, "nested_blocksize", 0);
    nested_offset_ = ValueOr(settings, "nested_offset", 0.0F);
  });
}

std::vector<float> Nf4Tensor::Floats(const char* suffix, int64_t count) const {
  const Shape* shape = tensors_.FindShape(name_ + suffix);
  if (shape == nullptr || *shape != Shape{count})
    throw InputError("tensor {}{} is missing, or has the wrong size", name_, suffix);
  std::vector<float> values(count);
  tensors_.Read(name_ + suffix, 0, values);
  return values;
}

std::string Nf4Tensor::Bytes(const char* suffix, int64_t count) const {
  std::string bytes = tensors_.FindShape(name_ + suffix) == nullptr ? "" : tensors_.ReadBytes(name_ + suffix);
  if (std::ssize(bytes) != count)
    throw InputError("tensor {}{} is missing, or has the wrong size", name_, suffix);
  return bytes;
}

std::vector<float> Nf4Tensor::Scales(int64_t blocks) const {
  if (nested_block_ <= 0) return Floats(".absmax", blocks);
  const std::string codes = Bytes(".absmax", blocks);
  const std::vector<float> levels = Floats(".nested_quant_map", 256);
  const std::vector<float> largest = Floats(".nested_absmax", (blocks - 1) / nested_block_ + 1);
  std::vector<float> scales(blocks);
  for (int64_t i = 0; i < blocks; ++i)
    scales[i] = levels[static_cast<uint8_t>(codes[i])] * largest[i / nested_block_] + nested_offset_;
  return scales;
}

std::vector<float> Nf4Tensor::Decode() const {
  const int64_t count = shape_[0] * shape_[1];
  const std::string codes = Bytes("", (count + 1) / 2);
  const std::vector<float> levels = Floats(".quant_map", 16);
  const std::vector<float> scales = Scales((count + kSavedBlock - 1) / kSavedBlock);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] =
        levels[static_cast<uint8_t>(codes[i / 2]) >> (i % 2 == 0 ? 4 : 0) & 15] * scales[i / kSavedBlock];
  return values;
}

}  // namespace graft
