#pragma once

#include <optional>
#include <string>

#include "checkpoints/checkpoint.h"
#include "engine/models/model_spec.h"

namespace graft {

// Beside an exported classifier: its head and its learned tokens.
inline constexpr const char* kHeadFile = "head.safetensors";

// An export's README. `imports` and `loading` are Python: the second makes `model` of `base` and `folder`.
std::string ModelCard(const Checkpoint& checkpoint, const ModelSpec& model, const std::string& library,
                      const std::string& imports, const std::string& loading);

// Which servers load it, and how. `rank` is set for a plain LoRA.
std::string ServingSection(const Checkpoint& checkpoint, std::optional<int> rank);

// The README beside adapter.gguf.
std::string GgufCard(const Checkpoint& checkpoint);

}  // namespace graft
