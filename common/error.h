#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace graft {

// The system failed: a disk, a device, a peer. Exit status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// What the user gave us is wrong. The message gives the place, the cause and the cure. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// Runs `action`, and puts `place` in front of the message of any InputError that it throws.
template <typename Action>
decltype(auto) At(std::string_view place, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

}  // namespace graft
