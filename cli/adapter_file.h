#pragma once

#include <string>

#include "checkpoints/checkpoint.h"
#include "engine/base_tensors.h"

// An adapter on disk: an adapter.h5, a result folder that has one, or a folder that PEFT saved.
namespace graft {

inline bool IsPeftFolder(const Path& path) { return exists(path / "adapter_config.json"); }
// Whether an adapter's name, which would be at `path`, is that of a file or a folder, rather than a job.
bool IsAdapterFile(const std::string& name, const Path& path);
// `path`, or the adapter.h5 in it.
Path CheckpointPath(const Path& path);

// Reads an adapter that is not a PEFT folder. Throws InputError, which says what `path` is instead.
Checkpoint ReadAdapterCheckpoint(const Path& path);
// A PEFT folder is taken to be for `base`, with a warning if it names another. Throws InputError.
Checkpoint ReadAdapter(const Path& path, const StoredBase& base, const std::string& quantization);
// The same, but it also throws if the adapter was made for another base. A PEFT folder is not quantized.
Checkpoint ReadAdapterFor(const Path& path, const StoredBase& base);

// An adapter, and the base that it was made for.
struct AdapterOnBase {
  // `base_name` is where that base is now, or empty for where it was. Throws InputError.
  static AdapterOnBase Open(const Path& path, const std::string& base_name, WeightAccess access);

  Checkpoint checkpoint;
  StoredBase base;
};

}  // namespace graft
