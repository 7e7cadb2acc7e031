#pragma once

#include <memory>
#include <vector>

#include "engine/batch.h"
#include "engine/models/model_spec.h"
#include "graft/v1/job.pb.h"

namespace graft {

// An update or an evaluation, over all ranks.
struct RoundSize {
  bool training = false;
  int64_t examples = 0;
  int64_t tokens = 0;
  int64_t supervised_tokens = 0;

  // Every token weighs the same, however the batch is cut.
  double per_token() const { return 1 / static_cast<double>(std::max<int64_t>(1, supervised_tokens)); }
  double per_example() const { return 1 / static_cast<double>(examples); }
};

// Sums over examples, which ranks can add up. The first is the loss.
using Tally = std::vector<double>;

// One example after a pass.
struct Scored : Outputs {
  Example example;
  std::span<const double> reference_losses;  // Of each branch, if the task needs them.
};

// What a job learns from its examples. Losses that span rows are small, and are computed here, on the host.
class Task {
 public:
  virtual ~Task() = default;

  virtual void Add(const Example& example, uint64_t key, const RoundSize& round, Chunk& chunk) const = 0;
  // Adds the example to both. Feedback is used only if the task `judges`.
  virtual void Score(const Scored& scored, const RoundSize& round, Tally& tally,
                     Feedback& feedback) const = 0;

  virtual bool judges() const { return false; }
  // Whether it compares with the model less the job's own methods.
  virtual bool needs_reference() const { return false; }
  // How many of an example's supervised tokens are predicted.
  virtual int Predicted(int supervised_tokens) const { return supervised_tokens; }

  virtual size_t tally_size() const { return 1; }
  // Sets all but the loss.
  virtual void Measure(const Tally&, v1::Evaluation&) const {}
};

// Fills in the task and its options, and tells the data's sections. Throws InputError.
void ResolveTask(v1::JobSpec& spec, const ModelSpec& model);

std::unique_ptr<Task> MakeTask(const v1::Job& job, const ModelSpec& model);

std::unique_ptr<Task> MakeMaskedTokenTask(const v1::Job& job, int vocabulary);
std::unique_ptr<Task> MakeLabelledTask(const v1::JobSpec& spec);
std::unique_ptr<Task> MakePreferenceTask(const v1::JobSpec& spec);
std::unique_ptr<Task> MakeDistillationTask(const v1::JobSpec& spec);

}  // namespace graft
