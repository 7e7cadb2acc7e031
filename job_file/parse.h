#pragma once

#include <string>
#include <vector>

#include "graft/v1/job.pb.h"

namespace graft {

inline constexpr size_t kJobFileLimitBytes = 16 << 20;
inline constexpr int kSubmissionJobLimit = 10'000;

// What a job file says, with `defaults` merged under each job and each sweep written out. Only its form has
// been checked, and no file that it names has been looked for.
struct ParsedJobs {
  struct Job {
    v1::JobSpec spec;
    std::string origin;  // "jobs.yaml:12"
  };

  // Throws one InputError, which lists every error in the file's keys and values.
  ParsedJobs(std::string bytes, const std::string& file_name);

  std::string base;
  std::string quantization = "nf4";
  std::vector<Job> jobs;
};

}  // namespace graft
