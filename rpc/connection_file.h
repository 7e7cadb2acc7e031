#pragma once

#include <string>

#include "common/files.h"

namespace graft {

// The name in every coordinator's certificate. A client trusts that one certificate and no authority, so the
// name need not be the host's, and a coordinator can move.
inline constexpr const char* kCertificateName = "graft-coordinator";

// All that is needed to reach a coordinator and to prove who is calling.
struct ConnectionFile {
  std::string address;
  std::string certificate;  // PEM
  std::string token;
  std::string dashboard;  // Its URL. Empty if there is none.

  static ConnectionFile Read(const Path& path);
  std::string ToJson() const;
  // Readable by its owner alone.
  void Write(const Path& path) const;
};

}  // namespace graft
