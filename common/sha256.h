#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/files.h"

struct evp_md_ctx_st;

namespace graft {

// Every hash in graft is SHA-256, as 64 lower-case hexadecimal digits.
class Sha256 {
 public:
  Sha256();

  void Add(std::string_view bytes);
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string HashBytes(std::string_view bytes);
std::string HashFile(const Path& path);
bool IsHash(std::string_view text);

}  // namespace graft
