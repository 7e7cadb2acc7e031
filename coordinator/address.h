#pragma once

#include <string>

namespace graft {

// Where a server listens.
struct Address {
  // `text` is HOST:PORT, from the command's `option`. Throws InputError.
  static Address Parse(const std::string& text, const char* option);

  bool loopback() const;
  // How others reach it: by `advertised` if that is given, else by its host or this machine's name.
  std::string Reached(const std::string& advertised) const;

  std::string host;
  int port = 0;
};

}  // namespace graft
