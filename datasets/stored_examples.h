#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "datasets/examples.h"

// A set of examples in a file is a serialized v1::Examples, whose hash names it. It is written and read here
// in pieces, and is never whole in memory.
namespace graft {

using ByteSink = std::function<void(std::string_view)>;

// The very bytes that Protobuf would write. There must be at least one example.
void SerializeExamples(const ExampleSequence& examples, const ByteSink& write);

// These trust that `file` was written by SerializeExamples: check its hash first.
v1::Shard ReadOutline(const InputFile& file, int rank, int ranks);
// The bytes parse as `outline` with the `needed` examples in it.
void SerializeShard(const InputFile& file, const v1::Shard& outline, const std::vector<bool>& needed,
                    const ByteSink& write);

}  // namespace graft
