graft_library(common
  SOURCES files.cc json.cc log.cc sha256.cc signals.cc text.cc
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto PkgConfig::UTF8PROC spdlog::spdlog)
