#pragma once

namespace graft {

// From now on SIGINT, SIGTERM and SIGHUP are counted, and no longer end the process.
void CatchStopSignals();
int StopSignalCount();

}  // namespace graft
