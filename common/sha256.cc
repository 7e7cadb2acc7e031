#include "common/sha256.h"

#include <openssl/evp.h>

#include <array>

#include "common/error.h"
#include "common/text.h"

namespace graft {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit(context_.get(), EVP_sha256()) != 1) throw Error("OpenSSL has no SHA-256");
}

void Sha256::Add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Sha256::Finish() {
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal(context_.get(), digest.data(), nullptr);
  return Hex(digest);
}

std::string HashBytes(std::string_view bytes) {
  Sha256 hash;
  hash.Add(bytes);
  return hash.Finish();
}

std::string HashFile(const Path& path) {
  Sha256 hash;
  InputFile(path).ForEachPiece([&](std::string_view piece) { hash.Add(piece); });
  return hash.Finish();
}

bool IsHash(std::string_view text) { return text.size() == 64 && IsHex(text); }

}  // namespace graft
