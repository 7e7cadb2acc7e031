#pragma once

#include <string>

namespace graft {

// Both in PEM.
struct Certificate {
  std::string certificate, private_key;
};

// A new P-256 key and a self-signed certificate for `name`, which does not expire in practice.
Certificate MakeCertificate(const std::string& name);

}  // namespace graft
