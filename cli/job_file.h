#pragma once

#include <string>
#include <vector>

#include "common/files.h"
#include "job_file/parse.h"

namespace graft {

// A job file on this machine. Its `base` is a hub id, or a folder as this process can open it.
struct JobFile : ParsedJobs {
  // `base_override` is --base. Throws InputError.
  JobFile(const Path& path, const std::string& base_override);

  // Where a file that a job names is.
  Path Locate(const std::string& name) const;
  std::string LocateBase(const std::string& name) const;
  // `data` with each glob replaced by its files, in the order of their bytes. Throws InputError if one
  // matches nothing, or if a list has a file twice.
  v1::DataSpec WithGlobsExpanded(v1::DataSpec data) const;
  bool IsAdapterFile(const std::string& source) const;

  Path folder;

 private:
  std::vector<std::string> Matches(const std::string& name) const;
};

}  // namespace graft
