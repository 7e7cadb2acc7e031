#pragma once

#include "checkpoints/base_files.h"
#include "datasets/tokenizer/tokenizer.h"
#include "engine/models/model_spec.h"
#include "graft/v1/job.pb.h"

// The files with which other programs prompt an exported adapter, and stop where graft does.
namespace graft {

inline constexpr const char* kGenerationConfigFile = "generation_config.json";

// Sets `job.inference` if the job generates text. Its data spec must have its defaults filled in.
void AddInferenceSettings(v1::Job& job, const ModelSpec& model, Tokenizer& tokenizer);

// Beside an adapter: the end tokens, and the chat template unless it is the base's.
void WriteInferenceFiles(const v1::InferenceSettings& settings, const Path& directory);

// Beside merged weights: the base's tokenizer files and generation settings, overridden by `settings`.
void WriteTokenizerFiles(const BaseFiles& base, const v1::InferenceSettings& settings, const Path& directory);

}  // namespace graft
