#pragma once

#include "common/files.h"

namespace graft {

// Where a file rests on its way to or from the coordinator: a folder under TMPDIR that only this user
// can read.
class Spool {
 public:
  Spool() : folder_(std::filesystem::temp_directory_path()) {
    create_directory(folder_.path());
    permissions(folder_.path(), std::filesystem::perms::owner_all);
  }

  const Path& folder() const { return folder_.path(); }
  Path file() const { return folder() / "adapter.h5"; }

 private:
  TemporaryPath folder_;
};

}  // namespace graft
