#pragma once

#include <string>
#include <vector>

#include "common/files.h"
#include "datasets/examples.h"

namespace graft {

// Where an example comes from.
struct Origin {
  uint32_t file = 0;  // Among the files that were read together.
  uint32_t line = 0;
  uint32_t part = 0;  // Of its record. A conversation may be several examples.
};

// Examples in a scratch file, so that a data set may be larger than memory.
class ExampleSpool {
 public:
  explicit ExampleSpool(const Path& folder) : file_(folder) {}

  void Append(const Example& example, Origin origin);
  // Call it after the last Append, before reading.
  void Flush();

  int64_t count() const { return count_; }
  int longest() const { return longest_; }  // Of any sequence.

  class Reader {
   public:
    explicit Reader(const ExampleSpool& spool) : file_(spool.file_) {}

    // After the last example comes the first again. The view lasts until the next call.
    Example Next();
    Origin origin() const { return origin_; }

   private:
    const char* Take(size_t bytes);

    const ScratchFile& file_;
    std::vector<char> buffer_;
    size_t buffer_offset_ = 0;
    size_t offset_ = 0;
    Origin origin_;
  };

  // Calls visit(const Example&, Origin) with each in turn.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    Reader reader(*this);
    for (int64_t i = 0; i < count_; ++i) {
      const Example example = reader.Next();
      visit(example, reader.origin());
    }
  }

 private:
  ScratchFile file_;
  std::string unwritten_;
  int64_t count_ = 0;
  int longest_ = 0;
};

}  // namespace graft
