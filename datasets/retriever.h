#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datasets/search_index.h"
#include "datasets/template.h"
#include "graft/v1/data.pb.h"

namespace graft {

inline constexpr size_t kPassageLimitBytes = 256 << 20;

// What a section's `retrieve` puts before each input, in training and in use. Any thread may call it.
class Retriever {
 public:
  // `spec` has its defaults. Throws InputError.
  Retriever(const v1::DataSpec& spec, const DataFile& file);

  // The passages nearest to an input, the nearest last, each followed by a blank line. `record` starts with
  // the fields of the section's input templates. An example with the same input is never among them.
  std::string PassagesFor(const Record& record) const;

 private:
  // Both return the text by which each passage is found.
  std::vector<std::string> ReadParagraphs(const DataFile& file);
  std::vector<std::string> ReadExamples(const v1::DataSpec& spec, const DataFile& file);
  std::string InputOf(const Record& record) const;
  void Keep(std::string passage, const DataFile& file);

  int count_;
  FieldNames input_fields_;
  std::vector<std::string> passages_;
  size_t bytes_ = 0;
  std::optional<SearchIndex> index_;
};

}  // namespace graft
