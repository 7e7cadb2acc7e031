#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/state.h"

namespace graft {

inline constexpr const char* kUserRole = "user";
inline constexpr const char* kWorkerRole = "worker";
inline constexpr const char* kAdminRole = "admin";

// Who may call. Only the hash of a secret is kept, and no token that leaves here has it. Any thread may call.
class Tokens {
 public:
  explicit Tokens(State& state);

  // The result alone has the secret. Throws InputError for a bad name or role.
  v1::Token Create(const std::string& user, const std::string& role);
  std::optional<v1::Token> Find(std::string_view secret) const;
  // The same for the value of an Authorization header.
  std::optional<v1::Token> FindBearer(std::string_view header) const;
  std::vector<v1::Token> List() const;
  // Takes a token's id or a user's name. Throws InputError if it matches nothing.
  std::vector<v1::Token> Revoke(const std::string& id_or_user);

 private:
  State& state_;
  mutable std::mutex mutex_;
  std::map<std::string, v1::Token> by_hash_;
};

}  // namespace graft
