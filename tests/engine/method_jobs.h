#pragma once

#include "tests/engine/rig.h"

namespace graft {

// Every registered method with its defaults, and some that only options or lists give.
std::vector<std::string> MethodCases();

// A job of one of those, or of any method that is given as JSON, with any adapters that it needs. Its
// examples have prompts, which start alike. `train` has more keys of that section.
SyntheticJob MethodJob(Rig& rig, const std::string& method, const std::string& train = R"("steps": 6)",
                       const std::string& name = "subject");

// The job's first checkpoint, with every trained value moved a little, so that no gradient is zero.
Checkpoint ShakenStart(Rig& rig, const SyntheticJob& made);

}  // namespace graft
