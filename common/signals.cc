#include "common/signals.h"

#include <atomic>
#include <csignal>

namespace graft {
namespace {

std::atomic<int> stop_signals = 0;

}  // namespace

void CatchStopSignals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Under nohup.
    action.sa_handler = [](int) { ++stop_signals; };
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

int StopSignalCount() { return stop_signals; }

}  // namespace graft
