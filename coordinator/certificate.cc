#include "coordinator/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "common/error.h"

namespace graft {
namespace {

void RequireOpenSsl(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL could not make a certificate");
}

template <typename T, typename Free>
std::unique_ptr<T, Free> Owned(T* object, Free free) {
  RequireOpenSsl(object != nullptr);
  return {object, free};
}

template <typename Write>
std::string ToPem(Write write) {
  const auto memory = Owned(BIO_new(BIO_s_mem()), BIO_free);
  RequireOpenSsl(write(memory.get()) == 1);
  char* text = nullptr;
  const auto length = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<size_t>(length)};
}

}  // namespace

Certificate MakeCertificate(const std::string& name) {
  constexpr int kDays = 100 * 365;
  const auto key = Owned(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto owner = Owned(X509_new(), X509_free);
  X509* certificate = owner.get();
  X509_NAME* subject = X509_get_subject_name(certificate);
  const auto alternative =
      Owned(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, ("DNS:" + name).c_str()),
            X509_EXTENSION_free);
  RequireOpenSsl(
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&  // Clocks differ.
      X509_time_adj_ex(X509_getm_notAfter(certificate), kDays, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
      X509_set_issuer_name(certificate, subject) == 1 &&
      X509_add_ext(certificate, alternative.get(), -1) == 1 && X509_set_pubkey(certificate, key.get()) == 1 &&
      X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {ToPem([&](BIO* to) { return PEM_write_bio_X509(to, certificate); }), ToPem([&](BIO* to) {
            return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace graft
