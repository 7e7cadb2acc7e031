#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "datasets/jinja/value.h"

namespace graft::jinja {

// The part of Jinja that chat templates use, set up as transformers sets it up. docs/chat.md lists it.
// Anything else, and a rendering that takes too long or makes too much, is an InputError.
using Renderer = std::function<std::string(Dict variables)>;

inline constexpr size_t kSourceLimitBytes = 1 << 20;

Renderer Compile(std::string_view source);

}  // namespace graft::jinja
