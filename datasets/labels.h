#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "datasets/data_file.h"
#include "graft/v1/data.pb.h"

// What the label of a record means: a class, a choice or a score. Everything throws InputError.
namespace graft {

inline bool HasLabels(const std::string& task) {
  return task == "classify" || task == "similarity" || task == "multiple_choice";
}
inline bool HasLabels(const v1::DataSpec& section) { return HasLabels(section.task()); }

// Gives every section the classes of the whole job: those that one lists, or else all those in the training
// files, in order. Under the task similarity, numbers with more than two values are scores instead.
void ResolveLabels(v1::DataSpec& spec, const FileFinder& find);

// Of a spec that has been through ResolveLabels.
std::vector<std::string> ClassesOf(const v1::DataSpec& spec);

class LabelReader {
 public:
  explicit LabelReader(const v1::DataSpec& section);

  // An Example's label.
  float Read(std::string_view text) const;

 private:
  std::vector<std::string> classes_;
  std::unordered_map<std::string, int> indices_;
  std::unordered_map<std::string, int>
      keyed_indices_;  // -1 where only the exact spelling tells two classes apart.
  int choices_;
};

}  // namespace graft
