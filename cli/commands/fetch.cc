#include "cli/command.h"
#include "common/json.h"
#include "engine/base_tensors.h"

namespace graft {

Action DefineFetch(CLI::App& command) {
  struct Arguments {
    std::string base;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  command.add_option("BASE", arguments->base, "A hub id, optionally with @revision")->required();
  AddJsonFlag(command, arguments->json);
  return [=] {
    const StoredBase stored(arguments->base);
    stored.files().Companions();
    const v1::Base& base = stored.files().base();
    const std::string folder = stored.files().Find("config.json").value_or("").parent_path();
    const Json report = {{"base", base.name()},
                         {"revision", base.revision()},
                         {"fingerprint", base.fingerprint()},
                         {"folder", folder}};
    fmt::print("{}\n", arguments->json ? Dump(report, 2) : folder);
    return 0;
  };
}

}  // namespace graft
