#pragma once

#include <map>
#include <vector>

#include "datasets/data_file.h"
#include "datasets/retriever.h"
#include "datasets/spool.h"
#include "datasets/tokenizer/tokenizer.h"

namespace graft {

// Whether the file is running text under a spec as its user wrote it.
bool IsPlainText(const std::string& name, const v1::DataSpec& spec);

// What the files of one section share.
struct SectionState {
  v1::DataSpec spec;
  bool is_inferred = false;                      // The job file gives no templates.
  bool is_settled = false;                       // A record has completed `spec`.
  int dropped_count = 0;                         // As data.degenerate asked.
  std::map<std::string, int64_t> unused_fields;  // As in Section.
};

// Streams files into examples, on several cores. The result does not depend on how many. Both functions
// append to `spool`, with `number` as the examples' Origin::file, and throw InputError.
class FileTokenizer {
 public:
  explicit FileTokenizer(const Tokenizer& tokenizer);

  // The section's first record completes its spec: with templates if it has none, and with `chat`.
  void AppendRecords(const DataFile& file, uint32_t number, SectionState& section, const Retriever* retriever,
                     ExampleSpool& spool);
  void AppendBlocks(const DataFile& file, uint32_t number, int length, ExampleSpool& spool);

 private:
  Tokenizer tokenizer_;
  std::vector<Tokenizer> lane_tokenizers_;
};

}  // namespace graft
