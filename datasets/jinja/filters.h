#pragma once

#include <string>

#include "datasets/jinja/builtins.h"

// The filters and tests of the subset. A name outside it throws InputError.
namespace graft::jinja {

Value ApplyFilter(const std::string& name, const Value& subject, const Arguments& arguments);
bool ApplyTest(const std::string& name, const Value& subject, const Arguments& arguments);

}  // namespace graft::jinja
