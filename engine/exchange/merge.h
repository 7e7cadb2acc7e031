#pragma once

#include "checkpoints/checkpoint.h"
#include "engine/adapter_spec.h"
#include "engine/base_tensors.h"
#include "kernels/device.h"

namespace graft {

bool IsMergeable(const AdapterSpec& spec, const ModelSpec& model);

// Writes a whole model for transformers into `folder`. The adapter, with those under it, is merged into the
// dequantized weights that it was trained on. `device` computes in float32. Throws InputError, naming the
// method, for one that the base's architecture has no place for.
void ExportMerged(const Checkpoint& checkpoint, const StoredBase& base, Device& device, bool as_bfloat16,
                  const Path& folder);

}  // namespace graft
