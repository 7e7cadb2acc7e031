#include "coordinator/address.h"

#include "common/error.h"
#include "common/files.h"

namespace graft {

Address Address::Parse(const std::string& text, const char* option) {
  const size_t colon = text.rfind(':');
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);
  if (colon == 0 || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos || std::stoi(port) > 65535) {
    throw InputError("{} is \"{}\", and must be HOST:PORT, such as 0.0.0.0:7070", option, text);
  }
  return {text.substr(0, colon), std::stoi(port)};
}

bool Address::loopback() const {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

std::string Address::Reached(const std::string& advertised) const {
  const bool everywhere = host == "0.0.0.0" || host == "[::]";
  return fmt::format("{}:{}", !advertised.empty() ? advertised : everywhere ? HostName() : host, port);
}

}  // namespace graft
