#include "rpc/connection_file.h"

#include "common/json.h"

namespace graft {

ConnectionFile ConnectionFile::Read(const Path& path) {
  // No exception of the parser's is passed on, since it would quote the token.
  const Json json = Json::parse(ReadFile(path, 1 << 16), nullptr, false);
  const auto text = [&](const char* key) -> std::string {
    if (json.contains(key) && json[key].is_string()) return json[key];
    throw InputError(
        "{} is not a connection file: it has no \"{}\". The coordinator writes admin.json and worker.json, "
        "and "
        "graft token create makes others.",
        path.string(), key);
  };
  return {text("address"), text("certificate"), text("token"),
          json.contains("dashboard") ? text("dashboard") : ""};
}

std::string ConnectionFile::ToJson() const {
  return Dump(
             {{"address", address}, {"certificate", certificate}, {"token", token}, {"dashboard", dashboard}},
             2) +
         "\n";
}

void ConnectionFile::Write(const Path& path) const { WriteFile(path, ToJson(), 0600); }

}  // namespace graft
