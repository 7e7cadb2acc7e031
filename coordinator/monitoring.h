#pragma once

#include <string>

#include "coordinator/desk.h"

namespace graft {

// What /metrics says. docs/monitoring.md lists the series.
std::string PrometheusText(const Desk::Census& census, const v1::GroupList& groups);

}  // namespace graft
