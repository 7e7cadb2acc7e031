#include "checkpoints/checkpoint.h"

#include <algorithm>
#include <set>

#include "checkpoints/hdf5_file.h"
#include "checkpoints/sparse_values.h"
#include "common/error.h"
#include "proto/json.h"

namespace graft {
namespace {

constexpr const char* kVersionAttribute = "graft_format_version";
constexpr int64_t kMetricColumns = 5;

// A checkpoint's float datasets, dense or sparse.
class FloatDatasets {
 public:
  FloatDatasets(Hdf5File& file, v1::Manifest& manifest) : file_(file), manifest_(manifest) {}

  void Write(const std::string& path, const Shape& shape, std::span<const float> values, bool may_be_sparse) {
    const std::optional<SparseValues> sparse = may_be_sparse ? SparseValues::Of(values) : std::nullopt;
    if (!sparse) {
      file_.Write(path, shape, values);
      return;
    }
    file_.Write<float>(path, {std::ssize(sparse->values)}, sparse->values);
    file_.Write<uint8_t>("nonzero/" + path, {std::ssize(sparse->bits)}, sparse->bits);
    v1::SparseDataset& entry = *manifest_.add_sparse();
    entry.set_path(path);
    entry.mutable_shape()->Assign(shape.begin(), shape.end());
  }

  // Appends to `values`. The shape is empty if the dataset's parts do not fit together.
  Shape Read(const std::string& path, std::vector<float>& values) const {
    const auto entry = std::ranges::find(manifest_.sparse(), path, &v1::SparseDataset::path);
    if (entry == manifest_.sparse().end()) return file_.Read(path, values);
    SparseValues sparse;
    file_.Read(path, sparse.values);
    file_.Read("nonzero/" + path, sparse.bits);
    double count = 1;
    for (const int64_t size : entry->shape()) count *= static_cast<double>(std::max<int64_t>(0, size));
    if (count < 1 || count > 8 * static_cast<double>(sparse.bits.size())) return {};
    values.resize(values.size() + static_cast<size_t>(count));
    return sparse.Spread(std::span(values).last(static_cast<size_t>(count)))
               ? Shape(std::from_range, entry->shape())
               : Shape();
  }

 private:
  Hdf5File& file_;
  v1::Manifest& manifest_;
};

std::string PathOf(const Parameter& parameter) {
  return (parameter.trained ? "weights/" : "fixed/") + parameter.name;
}

std::vector<UpdateMetrics> MetricsIn(const Hdf5File& file, const Path& path) {
  std::vector<double> values;
  const Shape shape = file.Read("metrics", values);
  if (shape.size() != 2 || shape[1] != kMetricColumns)
    throw InputError("{} is damaged: its metrics have the wrong shape", path.string());
  std::vector<UpdateMetrics> metrics;
  for (auto row = values.begin(); row != values.end(); row += kMetricColumns)
    metrics.push_back({row[0], row[1], row[2], row[3], row[4]});
  return metrics;
}

}  // namespace

v1::Update UpdateMetrics::AtStep(int step) const {
  v1::Update update;
  update.set_step(step);
  update.set_loss(loss);
  update.set_learning_rate(learning_rate);
  update.set_grad_norm(gradient_norm);
  update.set_tokens(tokens);
  if (!std::isnan(eval_loss)) update.set_eval_loss(eval_loss);
  return update;
}

bool Checkpoint::IsFinite() const {
  const auto finite = [](const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  };
  return finite(weights) && finite(first_moments) && finite(second_moments);
}

void WriteCheckpoint(const Checkpoint& checkpoint, const Path& path) {
  v1::Manifest manifest;
  *manifest.mutable_job() = checkpoint.job;
  *manifest.mutable_progress() = checkpoint.progress;
  manifest.set_base_config(checkpoint.base_config);
  std::vector<double> metrics;
  for (const UpdateMetrics& row : checkpoint.metrics) {
    metrics.insert(metrics.end(),
                   {row.loss, row.learning_rate, row.gradient_norm, row.tokens, row.eval_loss});
  }

  const TemporaryPath temporary(absolute(path).parent_path());
  Hdf5File file(temporary.path(), Hdf5File::Mode::kCreate);
  file.WriteInteger(kVersionAttribute, kCheckpointFormatVersion);
  FloatDatasets floats(file, manifest);
  for (const Parameter& parameter : checkpoint.parameters) {
    parameter.trained ? manifest.add_tensors(parameter.name) : manifest.add_fixed_tensors(parameter.name);
    floats.Write(PathOf(parameter), {parameter.rows, parameter.columns}, parameter.In(checkpoint.weights),
                 parameter.sparse);
  }
  const bool sparse = std::ranges::any_of(checkpoint.parameters,
                                          [](const Parameter& each) { return each.trained && each.sparse; });
  floats.Write("optimizer/first_moments", {std::ssize(checkpoint.first_moments)}, checkpoint.first_moments,
               sparse);
  floats.Write("optimizer/second_moments", {std::ssize(checkpoint.second_moments)}, checkpoint.second_moments,
               sparse);
  manifest.set_has_best_weights(!checkpoint.best_weights.empty());
  if (manifest.has_best_weights())
    floats.Write("best_weights", {std::ssize(checkpoint.best_weights)}, checkpoint.best_weights, sparse);
  file.Write<double>("metrics", {std::ssize(checkpoint.metrics), kMetricColumns}, metrics);
  file.WriteText("manifest", ToJsonText(manifest));
  file.Close();
  std::filesystem::rename(temporary.path(), path);
}

Checkpoint ReadCheckpoint(const Path& path) {
  Hdf5File file(path, Hdf5File::Mode::kRead);
  const int version = file.ReadInteger(kVersionAttribute);
  if (version < 1) throw InputError("{} is an HDF5 file, but not a graft checkpoint", path.string());
  if (version > kCheckpointFormatVersion) {
    throw InputError("{} has format version {}, and this graft reads up to {}. Upgrade graft.", path.string(),
                     version, kCheckpointFormatVersion);
  }
  const auto require = [&](bool holds) {
    if (!holds) throw InputError("{} is damaged: its datasets' shapes do not fit together", path.string());
  };

  v1::Manifest manifest;
  const std::string manifest_text = file.ReadText("manifest");
  At(path.string(), [&] { FromJsonText(manifest_text, manifest); });
  Checkpoint checkpoint{
      .job = manifest.job(), .progress = manifest.progress(), .base_config = manifest.base_config()};
  checkpoint.format_version = version;
  const FloatDatasets floats(file, manifest);
  require(floats.Read("optimizer/first_moments", checkpoint.first_moments).size() == 1);
  require(floats.Read("optimizer/second_moments", checkpoint.second_moments).size() == 1);
  checkpoint.weights.reserve(2 * checkpoint.first_moments.size());  // With room for a mask of each.
  std::set<std::string> paths;
  const auto read = [&](const std::string& name, bool trained) {
    Parameter& parameter = checkpoint.parameters.emplace_back(
        Parameter{.name = name, .offset = std::ssize(checkpoint.weights), .trained = trained});
    require(paths.insert(PathOf(parameter)).second);
    const Shape shape = floats.Read(PathOf(parameter), checkpoint.weights);
    require(shape.size() == 2 && std::ranges::max(shape) <= INT32_MAX);
    parameter.rows = static_cast<int>(shape[0]);
    parameter.columns = static_cast<int>(shape[1]);
  };
  for (const std::string& name : manifest.tensors()) read(name, true);
  require(checkpoint.first_moments.size() == checkpoint.weights.size() &&
          checkpoint.second_moments.size() == checkpoint.weights.size());
  if (manifest.has_best_weights())
    require(floats.Read("best_weights", checkpoint.best_weights) == Shape{std::ssize(checkpoint.weights)});
  for (const std::string& name : manifest.fixed_tensors()) read(name, false);

  require(checkpoint.progress.best_step() >= 0 &&
          checkpoint.progress.best_step() <= checkpoint.progress.step());
  checkpoint.metrics = MetricsIn(file, path);
  require(std::ssize(checkpoint.metrics) == checkpoint.progress.step());
  return checkpoint;
}

std::vector<UpdateMetrics> ReadMetrics(const Path& path) {
  return MetricsIn(Hdf5File(path, Hdf5File::Mode::kRead), path);
}

}  // namespace graft
