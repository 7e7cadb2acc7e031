#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/checkpoint.h"
#include "engine/adapter_spec.h"
#include "graft/v1/cluster.pb.h"

// The adapters that a job names: to start from, to stand on, to fuse, or to take a mask from. Everything
// throws InputError.
namespace graft {

// An adapter as it is, or as it will be when its training ends.
struct Source {
  v1::Job job;
  int step = 0;
  int64_t position = 0;
  std::string blob;  // Set if it is a file.
};

using SourceFinder = std::function<Source(const std::string& name)>;

Source SourceFromCheckpoint(const Checkpoint& checkpoint);
Source SourceFromJob(const v1::JobRecord& record);

// What continue_from or init_from names; empty if nothing.
const std::string& StartName(const v1::JobSpec& spec);
// That, the job's references, and its teacher.
std::vector<std::string> SourceNames(const v1::JobSpec& spec);

// For a query's adapter, or a teacher.
v1::Reference ReferenceOnBase(const std::string& name, const v1::Base& base, const SourceFinder& find);

// Gives the job its references, and whatever it leaves unsaid about its method from the adapter that it
// starts from, which is returned.
std::optional<Source> AttachSources(v1::Job& job, const SourceFinder& find);

// Whether the job, laid out as `adapter`, finds in its sources what it needs.
void CheckSources(const v1::Job& job, const AdapterSpec& adapter, const std::optional<Source>& start,
                  const ModelSpec& model);

// The jobs of one file, each after those of them that it names.
class PlanningOrder {
 public:
  explicit PlanningOrder(const std::vector<const v1::JobSpec*>& specs);

  const std::vector<size_t>& indices() const { return indices_; }
  void RequireNoCycle(size_t index) const;

 private:
  std::vector<size_t> indices_;
  std::map<size_t, std::string> cycles_;
};

}  // namespace graft
