#pragma once

#include <set>

#include "cli/client.h"

namespace graft {

struct CollectOptions {
  bool unfinished = false;  // Also collect the newest checkpoint of a job that has not succeeded.
  bool overwrite = false;   // Do not keep the results that are replaced.
};

// An output directory: summary.json, report.html, and a directory for each collected job. Files whose content
// would not change are not rewritten.
class ResultFolder {
 public:
  ResultFolder(Client& client, Path folder, CollectOptions options = {})
      : client_(client), folder_(std::move(folder)), options_(options) {}

  // Throws InputError if something that is not a result is where that job's result would go.
  void CheckPlaceFor(const std::string& job_name) const;

  // Whether the job has a checkpoint that the options select.
  bool IsCollectable(const v1::JobRecord& job) const;
  // Replaces the job's directory with a complete one. Files of the user's own in it are carried over, and the
  // earlier result is kept under .replaced/.
  void Collect(const v1::JobRecord& job);
  // Collects every collectable job, and merges all of `jobs` into the summary and the report. A job that
  // cannot be collected does not stop the others: the InputError comes at the end.
  void CollectAll(const v1::JobList& jobs);

 private:
  void DownloadResult(const v1::JobRecord& job, const Path& directory);
  void WriteSummaryAndReport(const v1::JobList& jobs);

  Client& client_;
  Path folder_;
  CollectOptions options_;
  std::set<std::string> collected_;
};

}  // namespace graft
