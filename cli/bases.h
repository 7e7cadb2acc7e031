#pragma once

#include <map>

#include "cli/job_file.h"
#include "engine/base_tensors.h"

namespace graft {

// A job file's base, and those of its jobs' teachers. Everything throws InputError.
class Bases {
 public:
  explicit Bases(const JobFile& file, WeightAccess access = WeightAccess::kDownload)
      : file_(file), access_(access), own_(file.base, access) {}

  const StoredBase& own() const { return own_; }
  // By the names in task.teacher_base, of the jobs that have been settled.
  const std::map<std::string, StoredBase>& teachers() const { return teachers_; }

  // Leaves only an adapter in task.teacher, and names its base in task.teacher_base if that is another.
  void SettleTeacher(v1::JobSpec& spec);
  // The base of an adapter that the job names.
  const StoredBase& Under(const std::string& adapter, const v1::JobSpec& spec) const;

 private:
  const JobFile& file_;
  WeightAccess access_;
  StoredBase own_;
  std::map<std::string, StoredBase> teachers_;
};

}  // namespace graft
