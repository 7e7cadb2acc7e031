#pragma once

#include "engine/methods/method.h"

namespace graft {

// Whether llama.cpp can load it: plain LoRA, on a family that it knows.
bool FitsGguf(const Foreign& peft, const ModelSpec& model);

// Writes PEFT's form of such an adapter as GGUF, version 3.
void WriteGguf(const Foreign& peft, const ModelSpec& model, const Path& path);

}  // namespace graft
