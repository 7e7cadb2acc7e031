#pragma once

#include <functional>
#include <string>

#include "datasets/data_file.h"
#include "datasets/mixture.h"
#include "datasets/tokenizer/tokenizer.h"

namespace graft {

struct PreparedData {
  v1::DataSpec spec;  // With its defaults, and the templates that the files' fields implied.
  std::vector<Section> sections;
  int dropped = 0;  // As `overlong` or `degenerate` asked.
  int truncated = 0;
  std::optional<int32_t> mask_token;
  std::vector<std::string> warnings;  // Each names a file and its lines.
};

// Turns a job's files into examples for a model with `context` positions. They go to nameless files in
// `scratch_folder`, at 5 bytes a token. Samples and splits depend on the data alone. Throws InputError.
PreparedData PrepareData(const v1::DataSpec& spec, const FileFinder& find, const Tokenizer& tokenizer,
                         int context, const Path& scratch_folder);

}  // namespace graft
