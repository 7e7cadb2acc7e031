#include "engine/base_tensors.h"

#include <fmt/format.h>

#include "checkpoints/nf4_tensor.h"
#include "common/error.h"

namespace graft {

std::vector<BaseTensor> TensorsOf(const ModelSpec& spec) {
  std::vector<BaseTensor> tensors = {{spec.embedding + ".weight", {spec.vocabulary, spec.width}}};
  if (!spec.position_embedding.empty())
    tensors.push_back(
        {spec.position_embedding + ".weight", {spec.first_position + spec.context, spec.width}});
  if (!spec.type_embedding.empty())
    tensors.push_back({spec.type_embedding + ".weight", {spec.token_types, spec.width}});
  if (spec.head_transform) tensors.push_back({spec.head_transform->bias, {spec.vocabulary}});
  if (!spec.head.empty()) tensors.push_back({spec.head + ".weight", {spec.vocabulary, spec.width}});
  for (const NormSpec& norm : spec.norms) {
    tensors.push_back({norm.module + ".weight", {norm.width}});
    if (norm.centered) tensors.push_back({norm.module + ".bias", {norm.width}});
  }
  for (const LinearSpec& linear : spec.linears) {
    for (const LinearPart& part : linear.parts) {
      tensors.push_back(
          {part.module + ".weight",
           linear.transposed ? Shape{linear.inputs, part.outputs} : Shape{part.outputs, linear.inputs},
           &linear});
      if (linear.has_bias) tensors.push_back({part.module + ".bias", {part.outputs}});
    }
  }
  return tensors;
}

StoredBase::StoredBase(const std::string& name, WeightAccess access)
    : files_(name, access, [&](const std::string& config) { spec_ = ParseModelSpec(config); }) {
  if (!files_.has_weights()) return;
  // As in transformers, a stored head that differs from the embedding overrides tie_word_embeddings.
  if (spec_.head.empty() && HasDistinctHead()) spec_.head = spec_.untied_head;
  CheckTensors(name);
}

bool StoredBase::HasDistinctHead() const {
  const Safetensors& tensors = files_.tensors();
  const std::string head = spec_.untied_head + ".weight";
  const std::string embedding = StoredName(spec_.embedding + ".weight");
  if (tensors.FindShape(head) == nullptr) return false;
  const Shape expected_shape = {spec_.vocabulary, spec_.width};
  for (const std::string& name : {head, embedding}) {
    const Shape* shape = tensors.FindShape(name);
    if (shape == nullptr || *shape != expected_shape) return true;  // CheckTensors reports it.
  }
  constexpr int64_t kRowsPerRead = 256;
  std::vector<float> head_values;
  std::vector<float> embedding_values;
  for (int64_t row = 0; row < spec_.vocabulary; row += kRowsPerRead) {
    head_values.resize(std::min(kRowsPerRead, spec_.vocabulary - row) * spec_.width);
    embedding_values.resize(head_values.size());
    tensors.Read(head, row * spec_.width, head_values);
    tensors.Read(embedding, row * spec_.width, embedding_values);
    if (head_values != embedding_values) return true;
  }
  return false;
}

void StoredBase::CheckTensors(const std::string& name) {
  for (const BaseTensor& tensor : TensorsOf(spec_)) {
    const Shape* stored = files_.tensors().FindShape(StoredName(tensor.name));
    if (stored == nullptr) {
      throw InputError(
          "{}: its weights have no tensor {}.{}", name, tensor.name,
          spec_.causal ? "" : " An encoder must have been saved with its head for masked tokens.");
    }
    const auto packed = Nf4Tensor::Find(files_.tensors(), StoredName(tensor.name));
    Shape shape = packed ? packed->shape() : *stored;
    if (packed && tensor.linear == nullptr)
      throw InputError("{}: tensor {} is quantized, and only linears may be", name, tensor.name);
    if (packed && tensor.linear->transposed) std::ranges::reverse(shape);
    if (shape != tensor.shape) {
      throw InputError("{}: tensor {} has shape [{}], and config.json calls for [{}]", name, tensor.name,
                       fmt::join(shape, ", "), fmt::join(tensor.shape, ", "));
    }
    if (spec_.saved_in_nf4 && !packed && tensor.linear != nullptr)
      spec_.linears[tensor.linear - spec_.linears.data()].unquantized = true;
  }
  const auto in_bfloat16 = [&](const std::string& module) {
    return files_.tensors().IsBFloat16(StoredName(module + ".weight"));
  };
  spec_.tables_in_bfloat16 = in_bfloat16(spec_.embedding) && (spec_.head.empty() || in_bfloat16(spec_.head));
}

StoredBase StoredBase::Matching(const v1::Base& base, const std::string& name, WeightAccess access) {
  StoredBase stored(name.empty() ? BaseFiles::PinnedName(base) : name, access);
  const v1::Base& found = stored.files().base();
  if (found.fingerprint() != base.fingerprint()) {
    throw InputError(
        "it was made for the base {} (fingerprint {:.12}), and {} is another base (fingerprint {:.12})",
        base.name(), base.fingerprint(), found.name(), found.fingerprint());
  }
  return stored;
}

std::string StoredBase::StoredName(const std::string& name) const {
  const auto is_stored = [&](const std::string& candidate) {
    return files_.tensors().FindShape(candidate) != nullptr;
  };
  // transformers adds the head module's own bias to the logits, if it is stored beside the one that it is
  // tied to.
  if (spec_.head_transform && name == spec_.head_transform->bias && is_stored(spec_.untied_head + ".bias"))
    return spec_.untied_head + ".bias";
  // The first BERT files call a norm's scale gamma, and its bias beta.
  const std::string old = name.substr(0, name.rfind('.')) + (name.ends_with(".bias") ? ".beta" : ".gamma");
  // A model that was saved without its head, as GPT-2 was, lacks the first part of each name.
  for (const std::string& candidate : {name, old, name.substr(name.find('.') + 1)}) {
    if (is_stored(candidate)) return candidate;
  }
  return name;
}

WeightReader StoredBase::reader() const {
  return [this](const std::string& name, int64_t first, std::span<float> values) {
    const auto packed = Nf4Tensor::Find(files_.tensors(), StoredName(name));
    if (!packed) {
      files_.tensors().Read(StoredName(name), first, values);
      return;
    }
    std::vector<float> decoded = At(files_.base().name(), [&] { return packed->Decode(); });
    if (spec_.linears[0].transposed)
      decoded =
          Transposed(decoded, static_cast<int>(packed->shape()[0]), static_cast<int>(packed->shape()[1]));
    std::copy_n(decoded.begin() + first, values.size(), values.begin());
  };
}

Tokenizer TokenizerOf(const std::string& base_name, const BaseTexts& texts) {
  return At(base_name, [&] { return Tokenizer(texts.tokenizer, texts.tokenizer_config, texts.config); });
}

std::vector<float> ReadLinearPart(const WeightReader& read, const LinearSpec& linear,
                                  const LinearPart& part) {
  std::vector<float> values(static_cast<size_t>(part.outputs) * linear.inputs);
  read(part.module + ".weight", 0, values);
  return linear.transposed ? Transposed(values, linear.inputs, part.outputs) : std::move(values);
}

std::vector<float> Transposed(std::span<const float> values, int rows, int columns) {
  constexpr int64_t kBand = 16;  // Rows read together, so that each line written is written whole.
  std::vector<float> result(values.size());
  for (int64_t first = 0; first < rows; first += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min<int64_t>(rows, first + kBand); ++row) {
        result[column * rows + row] = values[row * columns + column];
      }
    }
  }
  return result;
}

}  // namespace graft
