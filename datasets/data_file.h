#pragma once

#include <functional>
#include <string>

#include "common/files.h"

namespace graft {

inline constexpr size_t kDataFileLimitBytes = size_t{2} << 30;

// The lower-case ending of a data file's name, before any .gz. Throws InputError if no reader takes it.
std::string FileFormat(const std::string& name);
inline bool IsJsonFile(const std::string& name) { return FileFormat(name).contains("json"); }

// A user's file, which can be read from its start any number of times.
struct DataFile {
  // Gives the next bytes, and none only at the end. Throws InputError.
  using Source = std::function<std::string()>;

  // The file at `path`, gzipped or not, which the user knows as `name`. Throws InputError.
  static DataFile OnDisk(const Path& path, const std::string& name);

  std::string name;
  std::function<Source()> open;
};

// Where the file that a job's spec names can be read.
using FileFinder = std::function<Path(const std::string& name)>;

}  // namespace graft
