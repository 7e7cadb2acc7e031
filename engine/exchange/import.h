#pragma once

#include "checkpoints/checkpoint.h"
#include "engine/base_tensors.h"

namespace graft {

// The base that a folder saved by PEFT names, or "". Throws InputError.
std::string PeftBaseName(const Path& folder);

// Records beside a PEFT export what ImportPeft needs of `spec`, and PEFT's own files cannot hold.
void WritePeftMetadata(const v1::JobSpec& spec, const Path& directory);

// Such a folder as a checkpoint on `base` that has made no updates. PEFT does not record its base's
// weights, so only the tensors' names and shapes can be checked. Throws InputError for whatever would be
// lost.
Checkpoint ImportPeft(const Path& folder, const StoredBase& base, const std::string& quantization);

}  // namespace graft
