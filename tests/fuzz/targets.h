#pragma once

#include <map>
#include <string>
#include <string_view>

namespace graft {

// Gives any bytes to one of our parsers. It may throw InputError. Any other exception is a fault in the
// parser, and is also how a target reports a broken property.
using FuzzTarget = void (*)(std::string_view bytes);

// Each has a folder of the same name in seeds/.
const std::map<std::string, FuzzTarget>& FuzzTargets();

}  // namespace graft
