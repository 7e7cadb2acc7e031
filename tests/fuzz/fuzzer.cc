#include "common/error.h"
#include "common/files.h"
#include "tests/fuzz/targets.h"

// libFuzzer's entry. scripts/fuzz says which target to run.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const graft::FuzzTarget kTarget = graft::FuzzTargets().at(graft::Environment("GRAFT_FUZZ_TARGET"));
  try {
    kTarget({reinterpret_cast<const char*>(data), size});
  } catch (const graft::InputError&) {
    return 0;
  }
  return 0;
}
