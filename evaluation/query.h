#pragma once

#include <functional>
#include <vector>

#include "common/json.h"
#include "datasets/data_file.h"
#include "engine/adapter.h"
#include "engine/executor.h"

// graft generate and graft eval, as both the program and a worker run them. Everything throws InputError.
namespace graft {

struct QueryInputs {
  const StoredBase& base;
  std::vector<Checkpoint> adapters;  // Those that the query names.
  FileFinder find;
  std::function<Executor&()> load;  // Called once the inputs have been checked, since it may take long.

  // Optional, for a generation: each output as it is ready, and a lone prompt's continuation as it grows.
  std::function<void(const Json&)> on_output;
  std::function<void(const std::string&)> on_text;
};

// Fills in the defaults, and checks the ranges.
void ResolveQuery(v1::Query& query);

// What the command prints with --json. For a scoring, one job's entry.
Json Answer(v1::Query query, const QueryInputs& inputs);

// The files that a query reads besides its adapters, which have those specs.
std::vector<std::string> FilesOf(const v1::Query& query, const std::vector<v1::JobSpec>& adapters);

// How a generation's inputs become prompts for an adapter that was trained on `data`.
v1::DataSpec SelectPromptSpec(const v1::Query::Generation& generation, const v1::DataSpec& data);

Json AnswerGeneration(const v1::Query& query, const QueryInputs& inputs);
Json AnswerScoring(const v1::Query::Scoring& scoring, const QueryInputs& inputs);

// The tokens that a sequence may have under an adapter, or with null under the bare base.
int ContextOf(const Checkpoint* adapter, const ModelSpec& model);

}  // namespace graft
