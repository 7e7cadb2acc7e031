#include "job_file/parse.h"

#include "common/text.h"
#include "engine/frozen_model.h"
#include "job_file/job_keys.h"
#include "job_file/sweep.h"

namespace graft {
namespace {

const YAML::Node* SweepAmong(const std::vector<YamlReader::Entry>& entries) {
  const auto found = std::ranges::find(entries, "sweep", &YamlReader::Entry::key);
  return found == entries.end() ? nullptr : &found->value;
}

// Fills in a ParsedJobs, and records in the YamlReader each error after which it can continue.
class JobFileParser {
 public:
  JobFileParser(const YamlReader& reader, ParsedJobs& parsed) : reader_(reader), parsed_(parsed) {}

  void ReadRoot(const YAML::Node& root, const std::string& file_name) {
    for (const YamlReader::Entry& entry : reader_.Entries(root, "a job file"))
      reader_.ReadOrRecordError([&] { ReadTopLevelKey(entry); });
    ReadJob(reader_, default_entries_, defaults_);
    if (job_nodes_.empty())
      throw InputError("{}: jobs must be a list of jobs, each starting with \"- name:\"", file_name);
    for (const YAML::Node& node : job_nodes_) {
      if (ExceedsLimits()) break;
      reader_.ReadOrRecordError([&] { ReadJobNode(node); });
    }
  }

 private:
  void ReadTopLevelKey(const YamlReader::Entry& entry) {
    if (entry.key == "base") {
      parsed_.base = reader_.Text(entry.value, "base");
    } else if (entry.key == "quantization") {
      parsed_.quantization = Lower(reader_.Text(entry.value, "quantization"));
      At(reader_.Place(entry.value), [&] { LinearFormat(parsed_.quantization, Type::kFloat32); });
    } else if (entry.key == "defaults") {
      if (!entry.value.IsNull()) default_entries_ = reader_.Entries(entry.value, "defaults");
    } else if (entry.key == "jobs") {
      if (entry.value.IsSequence()) job_nodes_ = entry.value.as<std::vector<YAML::Node>>();
    } else {
      reader_.RefuseKey(entry, "a job file", {"base", "quantization", "defaults", "jobs"});
    }
  }

  void ReadJobNode(const YAML::Node& node) {
    const std::vector<YamlReader::Entry> entries = reader_.Entries(node, "a job");
    v1::JobSpec own;
    ReadJob(reader_, entries, own);
    v1::JobSpec spec = DefaultsFor(own, defaults_);
    ReadJob(reader_, entries, spec);
    const YAML::Node* sweep = SweepAmong(SweepAmong(entries) != nullptr ? entries : default_entries_);
    const bool sweeps = sweep != nullptr && !sweep->IsNull();
    const auto [namesake, is_new] = sweeps_by_name_.emplace(Lower(spec.name()), sweeps);
    if (!is_new && (sweeps || namesake->second))
      throw InputError("{}: an earlier job has the same name", reader_.Place(node));
    if (sweeps) {
      ExpandSweep(reader_, *sweep, spec, [&](v1::JobSpec member) { AddJob(node, std::move(member)); });
    } else {
      AddJob(node, std::move(spec));
    }
  }

  void AddJob(const YAML::Node& node, v1::JobSpec spec) {
    expanded_bytes_ += spec.ByteSizeLong();
    parsed_.jobs.push_back({std::move(spec), reader_.Place(node)});
    if (ExceedsLimits()) {
      throw InputError("{}: the jobs come to more than {}, or there are more than {}", reader_.Place(node),
                       ByteSize(kExpandedLimitBytes), kSubmissionJobLimit);
    }
  }

  bool ExceedsLimits() const {
    return expanded_bytes_ > kExpandedLimitBytes || parsed_.jobs.size() > kSubmissionJobLimit;
  }

  const YamlReader& reader_;
  ParsedJobs& parsed_;
  std::vector<YamlReader::Entry> default_entries_;
  std::vector<YAML::Node> job_nodes_;
  v1::JobSpec defaults_;
  size_t expanded_bytes_ = 0;
  std::map<std::string, bool> sweeps_by_name_;  // Planning sees only the names of a sweep's jobs.
};

}  // namespace

ParsedJobs::ParsedJobs(std::string bytes, const std::string& file_name) {
  if (bytes.size() > kJobFileLimitBytes)
    throw InputError("{} is larger than {}", file_name, ByteSize(kJobFileLimitBytes));
  const YamlReader reader(file_name);
  const YAML::Node root = reader.Parse(DecodeText(std::move(bytes), file_name));
  std::string final_error;
  try {
    JobFileParser(reader, *this).ReadRoot(root, file_name);
  } catch (const InputError& error) {
    final_error = error.what();
  }
  ErrorList errors = reader.errors();
  if (!final_error.empty()) errors.Add(final_error);
  errors.ThrowIfAny();
}

}  // namespace graft
