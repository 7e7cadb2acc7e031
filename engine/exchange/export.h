#pragma once

#include <optional>

#include "checkpoints/checkpoint.h"
#include "engine/methods/method.h"

// A checkpoint in the formats of PEFT, the adapters library and llama.cpp.
namespace graft {

// "peft" or "adapters"
std::string FormatName(Foreign::Library library);

// The library that can load all that a checkpoint holds, if there is one.
std::optional<Foreign::Library> LibraryFor(const Checkpoint& checkpoint);

// The values of `graft export --format` that will hold the result of a planned job.
std::vector<std::string> ListExportFormats(const v1::Job& job, const std::string& base_config);

// Writes the library's files into `folder`, with a README that says how to load and prompt the adapter.
// Throws InputError, naming the methods, if that library cannot load them.
void ExportTo(Foreign::Library library, const Checkpoint& checkpoint, const Path& folder);

// The same for llama.cpp: adapter.gguf.
void ExportToGguf(const Checkpoint& checkpoint, const Path& folder);

}  // namespace graft
