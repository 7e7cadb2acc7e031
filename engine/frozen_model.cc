#include "engine/frozen_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace graft {
namespace {

// A matrix encoded in the host's memory.
struct EncodedMatrix {
  EncodedMatrix(const ValueReader& read, Format format, int rows, int columns, bool decoded)
      : view{format, rows, columns},
        // Uninitialized, so that the encoding threads share the page faults.
        data(std::make_unique_for_overwrite<std::byte[]>(rows * view.row_bytes())),
        scales(rows * view.scales_per_row()) {
    view.data = data.get();
    view.scales = scales.data();
    Encode(read, view, decoded);
  }

  FrozenMatrix view;
  std::unique_ptr<std::byte[]> data;
  std::vector<float> scales;
};

// Reads the tensor `name` from element `first` on.
ValueReader BindTensor(const WeightReader& read, std::string name, int64_t first = 0) {
  return [&read, name = std::move(name), first](int64_t offset, std::span<float> values) {
    read(name, first + offset, values);
  };
}

// Reads whole rows of the head less their mean, estimated from the first ones. That shifts all of a token's
// logits alike. On GPT-2 it cuts the error that rounding the head puts in a token's loss from 0.09 to 0.005.
WeightReader WithoutMeanRow(const WeightReader& read, const std::string& head, const ModelSpec& spec) {
  const int rows = std::min(spec.vocabulary, 8192);
  std::vector<float> sample(static_cast<size_t>(rows) * spec.width);
  read(head, 0, sample);
  std::vector<float> mean(spec.width);
  for (size_t i = 0; i < sample.size(); ++i) mean[i % mean.size()] += sample[i] / static_cast<float>(rows);
  return [read, mean](const std::string& name, int64_t first, std::span<float> values) {
    read(name, first, values);
    for (auto row = values.begin(); row != values.end(); row += std::ssize(mean))
      std::transform(row, row + std::ssize(mean), mean.begin(), row, std::minus());
  };
}

// Reads whole rows of the position table from its first position on, each with token type 0's row added.
WeightReader PositionReader(const WeightReader& read, const ModelSpec& spec) {
  std::vector<float> type(spec.width);
  if (!spec.type_embedding.empty()) read(spec.type_embedding + ".weight", 0, type);
  return [read, type, skipped = int64_t{spec.first_position} * spec.width](
             const std::string& name, int64_t first, std::span<float> values) {
    read(name, skipped + first, values);
    for (size_t i = 0; i < values.size(); ++i) values[i] += type[i % type.size()];
  };
}

// FP8 weights are not cached, because their products differ from those of the dequantized values.
size_t CountCachedBytes(const FrozenMatrix& weight, Type compute_type) {
  if (!weight.quantized() || weight.format == Format::kFloat8) return 0;
  return RoundUp<size_t>(static_cast<size_t>(weight.rows) * weight.columns * SizeOf(compute_type), 256);
}

}  // namespace

Format LinearFormat(const std::string& quantization, Type compute_type) {
  if (quantization == "nf4") return Format::kNf4;
  if (quantization == "int8") return Format::kInt8;
  if (quantization == "fp8") return Format::kFloat8;
  if (quantization == "none") return DenseFormat(compute_type);
  throw InputError("quantization is \"{}\", and must be nf4, int8, fp8 or none", quantization);
}

FrozenModel::FrozenModel(Device& device, ModelSpec spec, const std::string& quantization,
                         const WeightReader& read)
    : device_(device), spec_(std::move(spec)) {
  const Format format = LinearFormat(quantization, device.compute_type());
  for (const LayerSpec& layer : spec_.layers) {
    if (!read || layer.shape.head_size <= device.row_limits().head_size) continue;
    throw InputError("this base has attention heads of size {}, and {} takes at most {}",
                     layer.shape.head_size, device.name(), device.row_limits().head_size);
  }
  const Type table_type = spec_.tables_in_bfloat16 ? Type::kBFloat16 : device.compute_type();
  embedding_ = LoadTable(read, spec_.embedding, spec_.vocabulary, table_type);
  const std::string& head = spec_.head.empty() ? spec_.embedding : spec_.head;
  if (spec_.head_has_offset && device.compute_type() == Type::kBFloat16) {
    head_.weight = LoadTable(read ? WithoutMeanRow(read, head + ".weight", spec_) : nullptr, head,
                             spec_.vocabulary, table_type);
  } else {
    head_.weight = spec_.head.empty() ? embedding_ : LoadTable(read, head, spec_.vocabulary, table_type);
  }
  if (spec_.head_transform) {
    auto* bias = Allocate<float>(spec_.vocabulary);
    LoadVector(read, spec_.head_transform->bias, spec_.vocabulary, bias);
    head_.bias = bias;
  }
  if (!spec_.position_embedding.empty())
    position_embedding_ = LoadTable(read ? PositionReader(read, spec_) : nullptr, spec_.position_embedding,
                                    spec_.context, device.compute_type());
  for (const LinearSpec& linear : spec_.linears)
    LoadLinear(read, linear, linear.unquantized ? DenseFormat(device.compute_type()) : format);
  rotary_tables_.resize(spec_.rotaries.size());
  auto* ones = Allocate<float>(spec_.width);
  device_.Upload(std::vector<float>(spec_.width, 1).data(), spec_.width * sizeof(float), ones);
  plain_norm_ = {spec_.width, ones, nullptr, 1e-5F, true};
  for (const NormSpec& norm : spec_.norms) LoadNorm(read, norm);
}

template <typename T>
T* FrozenModel::Allocate(int64_t count) {
  if (count == 0) return nullptr;
  bytes_ += count * sizeof(T);
  return As<T>(buffers_.emplace_back(device_.Allocate(count * sizeof(T))));
}

FrozenMatrix FrozenModel::AllocateMatrix(Format format, int rows, int columns) {
  FrozenMatrix matrix{format, rows, columns};
  matrix.data = Allocate<std::byte>(rows * matrix.row_bytes());
  matrix.scales = Allocate<float>(rows * matrix.scales_per_row());
  return matrix;
}

void FrozenModel::Store(const ValueReader& read, const FrozenMatrix& to) {
  const EncodedMatrix encoded(read, to.format, to.rows, to.columns, spec_.saved_in_nf4);
  device_.Upload(encoded.data.get(), to.rows * to.row_bytes(), to.data);
  device_.Upload(encoded.scales.data(), encoded.scales.size() * sizeof(float), to.scales);
}

FrozenMatrix FrozenModel::LoadTable(const WeightReader& read, const std::string& module, int rows,
                                    Type type) {
  constexpr int kRowsAtOnce = 2048;  // A large vocabulary would take gigabytes of host memory.
  const FrozenMatrix table = AllocateMatrix(DenseFormat(type), rows, spec_.width);
  for (int first = 0; read && first < rows; first += kRowsAtOnce) {
    Store(BindTensor(read, module + ".weight", int64_t{first} * spec_.width),
          table.Rows({first, std::min(kRowsAtOnce, rows - first)}));
  }
  return table;
}

void FrozenModel::LoadVector(const WeightReader& read, const std::string& name, int count, float* to,
                             float offset) {
  if (!read || to == nullptr) return;
  std::vector<float> values(count);
  read(name, 0, values);
  for (float& value : values) value += offset;
  device_.Upload(values.data(), count * sizeof(float), to);
}

void FrozenModel::LoadLinear(const WeightReader& read, const LinearSpec& linear, Format format) {
  const FrozenMatrix weight = AllocateMatrix(format, linear.outputs(), linear.inputs);
  auto* bias = Allocate<float>(linear.has_bias ? linear.outputs() : 0);
  linears_.push_back({weight, bias});
  if (!read) return;
  int first = 0;
  for (const LinearPart& part : linear.parts) {
    const FrozenMatrix rows = weight.Rows({first, part.outputs});
    if (linear.transposed || spec_.saved_in_nf4) {  // Such a tensor can only be read whole.
      Store(MakeValueReader(ReadLinearPart(read, linear, part)), rows);
    } else {
      Store(BindTensor(read, part.module + ".weight"), rows);
    }
    if (linear.has_bias) LoadVector(read, part.module + ".bias", part.outputs, bias + first);
    first += part.outputs;
  }
}

void FrozenModel::LoadNorm(const WeightReader& read, const NormSpec& norm) {
  auto* scale = Allocate<float>(norm.width);
  auto* bias = Allocate<float>(norm.centered ? norm.width : 0);
  LoadVector(read, norm.module + ".weight", norm.width, scale, norm.scale_offset);
  LoadVector(read, norm.module + ".bias", norm.width, bias);
  norms_.push_back({norm.width, scale, bias, norm.epsilon, norm.centered});
}

size_t FrozenModel::CountCacheBytes() const {
  size_t bytes = 0;
  for (const FrozenLinear& linear : linears_)
    bytes += CountCachedBytes(linear.weight, device_.compute_type());
  return bytes;
}

void FrozenModel::BuildCache() {
  const Type type = device_.compute_type();
  cache_ = device_.Allocate(CountCacheBytes());
  std::byte* next = cache_.get();
  for (FrozenLinear& linear : linears_) {
    const size_t bytes = CountCachedBytes(linear.weight, type);
    if (bytes == 0) continue;
    linear.dequantized = FrozenMatrix{DenseFormat(type), linear.weight.rows, linear.weight.columns, next};
    device_.Run(ops::Decode{linear.weight, linear.dequantized->Dense()});
    next += bytes;
  }
}

void FrozenModel::DropCache() {
  for (FrozenLinear& linear : linears_) linear.dequantized.reset();
  cache_.reset();
}

void FrozenModel::CoverPositions(int positions) {
  const auto rows = static_cast<int>(std::bit_ceil(static_cast<unsigned>(positions)));
  for (size_t index = 0; index < rotary_tables_.size(); ++index) {
    auto& [buffer, angles] = rotary_tables_[index];
    if (positions <= angles.rows) continue;
    const RotarySpec& rotary = spec_.rotaries[index];
    std::vector<float> table;
    for (int position = 0; position < rows; ++position) {
      // The angle is rounded to float32, as it is where models are trained.
      for (const float frequency : rotary.frequencies)
        table.push_back(rotary.amplitude * std::cos(static_cast<float>(position) * frequency));
      for (const float frequency : rotary.frequencies)
        table.push_back(rotary.amplitude * std::sin(static_cast<float>(position) * frequency));
    }
    buffer = device_.AllocateCopy<float>(table);
    angles =
        Matrix::Dense(buffer.get(), Type::kFloat32, rows, 2 * static_cast<int>(rotary.frequencies.size()));
  }
}

std::vector<float> Requantized(std::vector<float> values, int rows, Format format, bool decoded) {
  const int columns = static_cast<int>(values.size() / rows);
  const EncodedMatrix encoded(MakeValueReader(values), format, rows, columns, decoded);
#pragma omp parallel for
  for (int64_t row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      values[row * columns + column] = encoded.view.Get(row, column);
  }
  return values;
}

}  // namespace graft
