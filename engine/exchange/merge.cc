#include "engine/exchange/merge.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/adapter.h"
#include "engine/exchange/inference_files.h"

namespace graft {
namespace {

void RequireMergeable(const AdapterSpec& spec, const ModelSpec& model) {
  if (IsMergeable(spec, model)) return;
  if (spec.head.weight != nullptr)
    throw InputError("a classifier cannot be merged: the base has no place for its head");
  std::vector<std::string> types;
  for (const AdapterSpec::Unit& unit : spec.units) {
    if (unit.applied) std::ranges::copy(unit.types, std::back_inserter(types));
  }
  throw InputError("{} cannot be merged: it adds something that this base's architecture has no place for",
                   Join(types, " with "));
}

// The tensors of the merged model, one at a time.
class Merger {
 public:
  Merger(const Checkpoint& checkpoint, const StoredBase& base, Device& device)
      : spec_(base.spec()),
        read_(base.reader()),
        quantization_(checkpoint.job.base().quantization()),
        device_(device) {
    const AdapterSpec adapter = AdapterSpec::Of(checkpoint.job, spec_);
    RequireMergeable(adapter, spec_);
    // Only derived slots need the whole base at once. Memory that is never touched costs nothing.
    const bool derives = adapter.slots.back()->traits.role > Role::kFixed;
    model_.emplace(device, spec_, quantization_, derives ? read_ : nullptr);
    adapter_.emplace(device, *model_, checkpoint);
  }

  std::vector<float> Stored(const BaseTensor& tensor) const {
    std::vector<float> values(tensor.shape[0] * (tensor.shape.size() > 1 ? tensor.shape[1] : 1));
    read_(tensor.name, 0, values);
    return values;
  }

  std::vector<float> Weights(int index, size_t part) const {
    const LinearSpec& linear = spec_.linears[index];
    const LinearChanges& changes = adapter_->spec().linears[index];
    const Range outputs = linear.ColumnsOf(part);
    std::vector<float> matrix =
        changes.weights != nullptr
            ? device_.DownloadFloats(adapter_->AsFrozen(*changes.weights).Rows(outputs).data,
                                     int64_t{outputs.count} * linear.inputs)
            : Requantized(ReadLinearPart(read_, linear, linear.parts[part]), outputs.count,
                          LinearFormat(linear.unquantized ? "none" : quantization_, Type::kFloat32),
                          spec_.saved_in_nf4);
    for (const LowRankTerm& term : changes.low_rank) AddLowRank(term, outputs, matrix);
    const std::vector<float> of_inputs = Factors(changes.inputs, linear.inputs);
    const std::vector<float> of_outputs = Factors(changes.outputs, linear.outputs());
    for (int64_t row = 0; row < outputs.count; ++row) {
      for (int column = 0; column < linear.inputs; ++column)
        matrix[row * linear.inputs + column] *= of_outputs[outputs.begin + row] * of_inputs[column];
    }
    return linear.transposed ? Transposed(matrix, outputs.count, linear.inputs) : std::move(matrix);
  }

  std::vector<float> NormScale(int index, std::vector<float> stored) const {
    const float offset = spec_.norms[index].scale_offset;
    const std::vector<float> factors = Factors(adapter_->spec().norms[index], spec_.norms[index].width);
    for (size_t i = 0; i < stored.size(); ++i) stored[i] += (stored[i] + offset) * (factors[i] - 1);
    return stored;
  }

  // `frozen` is the bias of the columns from `first` on.
  std::vector<float> Bias(const std::vector<Rescaling>& rescalings, int first,
                          const std::vector<float>& frozen) const {
    std::vector<float> bias = frozen;
    ForEachColumn(rescalings, [&](const ColumnChange& change, int column, float factor, float shift) {
      const int i = column - first;
      if (i < 0 || i >= std::ssize(bias)) return;
      const float center = change.keeps_bias ? frozen[i] : 0;
      bias[i] = (bias[i] - center) * factor + center + shift;
    });
    return bias;
  }

  const AdapterSpec& changes() const { return adapter_->spec(); }

 private:
  template <typename Visit>
  void ForEachColumn(const std::vector<Rescaling>& rescalings, Visit visit) const {
    for (const Rescaling& rescaling : rescalings) {
      for (const ColumnChange& change : rescaling) {
        const auto values = [&](const Slot* slot, float absent) {
          return slot == nullptr ? std::vector(change.columns.count, absent) : adapter_->Download(*slot);
        };
        const std::vector<float> factors = values(change.factor, 1);
        const std::vector<float> shifts = values(change.shift, 0);
        for (int i = 0; i < change.columns.count; ++i)
          visit(change, change.columns.begin + i, factors[i], shifts[i]);
      }
    }
  }

  std::vector<float> Factors(const std::vector<Rescaling>& rescalings, int columns) const {
    std::vector<float> factors(columns, 1);
    ForEachColumn(rescalings,
                  [&](const ColumnChange&, int column, float factor, float) { factors[column] *= factor; });
    return factors;
  }

  void AddLowRank(const LowRankTerm& term, Range outputs, std::vector<float>& matrix) const {
    for (const LowRankTerm::Part& part : term.parts) {
      if (part.outputs.begin < outputs.begin || part.outputs.begin >= outputs.end()) continue;
      const std::vector<float> down = adapter_->Download(*part.down);
      const std::vector<float> up = adapter_->Download(*part.up);
      const int64_t inputs = part.down->columns;
#pragma omp parallel for
      for (int64_t output = 0; output < part.outputs.count; ++output) {
        float* row = &matrix[(part.outputs.begin - outputs.begin + output) * inputs];
        for (int rank = 0; rank < part.ranks.count; ++rank) {
          const float factor = term.scale * up[output * part.ranks.count + rank];
#pragma omp simd
          for (int64_t input = 0; input < inputs; ++input) row[input] += factor * down[rank * inputs + input];
        }
      }
    }
  }

  const ModelSpec& spec_;
  WeightReader read_;
  std::string quantization_;
  Device& device_;
  std::optional<FrozenModel> model_;
  std::optional<Adapter> adapter_;
};

}  // namespace

bool IsMergeable(const AdapterSpec& spec, const ModelSpec& model) {
  for (size_t i = 0; i < spec.linears.size(); ++i) {
    for (const Rescaling& rescaling : spec.linears[i].outputs) {
      if (rescaling[0].shift != nullptr && !model.linears[i].has_bias) return false;
    }
  }
  return spec.hooks.empty() && spec.virtual_tokens == nullptr && spec.head.weight == nullptr;
}

void ExportMerged(const Checkpoint& checkpoint, const StoredBase& base, Device& device, bool as_bfloat16,
                  const Path& folder) {
  const ModelSpec& spec = base.spec();
  const Merger merger(checkpoint, base, device);
  std::map<std::string, std::function<std::vector<float>(const BaseTensor&)>> changed;
  for (int index = 0; index < std::ssize(spec.linears); ++index) {
    for (size_t part = 0; part < spec.linears[index].parts.size(); ++part) {
      const std::string& module = spec.linears[index].parts[part].module;
      changed[module + ".weight"] = [&, index, part](const BaseTensor&) {
        return merger.Weights(index, part);
      };
      changed[module + ".bias"] = [&, index, part](const BaseTensor& tensor) {
        return merger.Bias(merger.changes().linears[index].outputs, spec.linears[index].ColumnsOf(part).begin,
                           merger.Stored(tensor));
      };
    }
  }
  for (int index = 0; index < std::ssize(spec.norms); ++index) {
    const std::string& module = spec.norms[index].module;
    changed[module + ".weight"] = [&, index](const BaseTensor& tensor) {
      return merger.NormScale(index, merger.Stored(tensor));
    };
    changed[module + ".bias"] = [&, index](const BaseTensor& tensor) {
      return merger.Bias(merger.changes().norms[index], 0, merger.Stored(tensor));
    };
  }
  std::vector<TensorToWrite> tensors;
  for (const BaseTensor& tensor : TensorsOf(spec)) {
    tensors.push_back({tensor.name, tensor.shape, [&, tensor] {
                         return changed.contains(tensor.name) ? changed[tensor.name](tensor)
                                                              : merger.Stored(tensor);
                       }});
  }
  WriteSafetensors(folder / "model.safetensors", tensors, as_bfloat16);

  Json config = Json::parse(base.files().texts().config);
  config["dtype"] = config["torch_dtype"] = as_bfloat16 ? "bfloat16" : "float32";
  config.erase("quantization_config");
  // Some loaders skip a stored head if the config says that it is tied.
  if (spec.causal && !spec.head.empty()) config["tie_word_embeddings"] = false;
  WriteFile(folder / "config.json", Dump(config, 2) + "\n");
  WriteTokenizerFiles(base.files(), checkpoint.job.inference(), folder);
}

}  // namespace graft
