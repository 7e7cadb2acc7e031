#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "coordinator/teachers.h"
#include "datasets/prepare.h"
#include "engine/models/model_spec.h"
#include "graft/v1/cluster.pb.h"

// From what a user wrote to a job that can run. `graft check` and the coordinator both go through here, so
// they accept the same jobs. Everything throws InputError.
namespace graft {

// What planning needs to know of a job's examples.
struct DataSummary {
  v1::DataSpec spec;
  std::string train_hash, eval_hash;
  int examples = 0;
  int64_t tokens = 0;
  int longest = 0;
  std::optional<int32_t> mask_token;  // The tokenizer's.
  std::vector<std::string> warnings;
};

// `store` is given each set of examples, and returns the hash of what SerializeExamples makes of it.
DataSummary Summarize(const PreparedData& data, const ModelSpec& model,
                      const std::function<std::string(const ExampleSequence&)>& store);

// A job's name becomes a folder's, on any system.
void CheckJobName(const std::string& name);

// The names in one job file, which must be safe and differ in more than letter case.
class JobNames {
 public:
  void Add(const std::string& name);

 private:
  std::set<std::string> taken_;
};

// Where planning gets what a job's spec names.
struct JobInputs {
  SourceFinder find_source;
  std::function<DataSummary(const v1::DataSpec&, int context)> prepare_data;
  std::function<Tokenizer&()> tokenizer;
  TeacherFinder teacher_on;
};

// Sets the record's memory needs, tokens per step and final position, for training on from `record.saved`.
void PlanResources(v1::JobRecord& record, const ModelSpec& model, const DataSummary& data);

// Has neither an id nor an owner.
v1::JobRecord PlanJob(const v1::JobSpec& spec, const v1::Base& base, const ModelSpec& model,
                      const JobInputs& inputs);

// The same for a query, whose `files` are set.
v1::JobRecord PlanQuery(const v1::Query& query, int priority, const v1::Base& base, const ModelSpec& model,
                        const SourceFinder& find);

// What differs, such as `train.learning_rate (0.0002, now 0.001)`. Empty if they are the same job.
std::string DescribeChanges(const v1::JobRecord& before, const v1::JobRecord& after);

// "jobs.yaml:12: job "intents""
std::string PlaceOfJob(const std::string& origin, const v1::JobSpec& spec);

}  // namespace graft
