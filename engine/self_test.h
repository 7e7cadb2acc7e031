#pragma once

#include "kernels/device.h"

namespace graft {

// Makes one update of two jobs on two tiny models, on `device` and on the reference. Throws DeviceFailure,
// with the reason, unless they agree. It takes a fraction of a second.
void TestDevice(Device& device);

}  // namespace graft
