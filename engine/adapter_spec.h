#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoints/parameter.h"
#include "engine/batch.h"
#include "engine/models/model_spec.h"
#include "graft/v1/job.pb.h"

// What a job's methods add to a model, with no values: those are in the flat buffers of an Adapter, and the
// optimizer, the all-reduce and the checkpoints see nothing else.
namespace graft {

class Method;

// In the order in which they lie in the buffers.
enum class Role {
  kTrained,
  kFixed,           // Stored, but not trained: a mask, or a frozen adapter.
  kDerived,         // Computed from the others, and not stored.
  kDerivedWeights,  // The same, but only in the compute type.
};

struct Traits {
  Role role = Role::kTrained;
  float initial = 0;
  float spread = 0;          // Of uniform noise around `initial`.
  float rate = 1;            // Times the learning rate.
  float restarted_rate = 1;  // Times that, once the optimizer has started again.
  bool decays = true;
  bool sparse = false;  // As large as a linear: stored without its zeros, and only read in float32.
  const struct Slot* trains = nullptr;  // For a derived slot, where its gradient is summed.

  // The optimizer updates neighbours with the same group as one.
  auto group() const { return std::tuple(role, rate, restarted_rate, decays, sparse); }
};

struct Slot : Parameter {
  Traits traits;
  int reference =
      -1;  // If its values are a copy: which of the job's references has them, and under what name.
  std::string name_there;
};

// y += scale·(dropout(x)·Aᵀ)·Bᵀ at one fused linear. The A matrices of its parts lie end to end, and so run
// as one product.
struct LowRankTerm {
  struct Part {
    Range ranks;    // Rows of the stacked A.
    Range outputs;  // Columns of y.
    const Slot *down, *up;
  };

  std::vector<Part> parts;
  float scale = 1;
  float dropout = 0;
};

// Some columns times a row of factors, plus a row of shifts. Either may be null.
struct ColumnChange {
  Range columns;
  const Slot* factor = nullptr;
  const Slot* shift = nullptr;
  bool keeps_bias = false;  // The frozen bias is not scaled.
};
using Rescaling = std::vector<ColumnChange>;  // In order, with no overlap.

// In the order in which they apply. All of them can be merged into the weights.
struct LinearChanges {
  std::vector<Rescaling> inputs;
  const Slot* weights = nullptr;  // In place of the frozen ones.
  std::vector<std::pair<Range, const Slot*>>
      differences;  // Where the gradient of those outputs' weights is summed.
  std::vector<LowRankTerm> low_rank;
  std::vector<Rescaling> outputs;
};

// Where a method can change the hidden states: a sublayer's output before the residual sum, or a layer's.
struct Place {
  enum Kind { kAttention, kMlp, kLayer };

  int layer;
  Kind kind;

  auto operator<=>(const Place&) const = default;
};

// What a task trains beside the methods. Those that it has no use for are null.
struct TaskHead {
  const Slot* weight = nullptr;
  const Slot* bias = nullptr;
  const Slot* tokens = nullptr;      // A row for each LearnedToken. Null on an encoder.
  const Slot* projection = nullptr;  // From the hidden states to those of a teacher with another width.
  std::string meaning;               // Two heads with the same one answer the same question.

  static bool Owns(const Parameter& parameter) { return parameter.name.starts_with("task."); }
};

struct AdapterSpec {
  // The methods of one job: a frozen one's, or, last of all, this job's own.
  struct Unit {
    std::string job_id, name;  // Its slots' names start with `name`, which is empty for the job's own.
    bool applied = true;       // False if only a fusion uses it.
    std::vector<std::string> types;
    std::vector<std::unique_ptr<Method>> methods;
  };

  // Fills in the defaults of the job's method. Throws InputError.
  AdapterSpec(v1::Job& job, const ModelSpec& model, bool with_own_methods = true);
  static AdapterSpec Of(v1::Job job, const ModelSpec& model) { return {job, model}; }
  // Only the adapters that the job is on top of.
  static AdapterSpec Beneath(v1::Job job, const ModelSpec& model) { return {job, model, false}; }
  AdapterSpec(AdapterSpec&&) noexcept;
  ~AdapterSpec();

  // The elements of all slots up to those with that role.
  int64_t SizeThrough(Role role) const;
  int64_t trained_size() const { return SizeThrough(Role::kTrained); }
  // What a checkpoint holds.
  std::vector<Parameter> Stored() const;

  // The number of updates after which the optimizer and the schedule start again, or 0.
  int RestartStep(int steps) const;
  // Whether a method's work is planned over the number of updates, which can then not be raised.
  bool scheduled() const;

  std::vector<std::unique_ptr<Slot>> slots;  // By offset.
  std::deque<Unit> units;
  std::vector<LinearChanges> linears;
  std::vector<std::vector<Rescaling>> norms;
  std::map<Place, std::vector<const Method*>> hooks;
  const Method* virtual_tokens = nullptr;
  TaskHead head;
  Framing framing;
  double default_learning_rate = 0;
};

}  // namespace graft
