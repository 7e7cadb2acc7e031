#include "coordinator/tokens.h"

#include <algorithm>

#include "common/clock.h"
#include "common/error.h"

namespace graft {

Tokens::Tokens(State& state) : state_(state) {
  for (v1::Token& token : state.WithDatabase([](Database& database) { return database.LoadTokens(); })) {
    const std::string hash = std::exchange(*token.mutable_secret(), "");
    by_hash_[hash] = token;
  }
}

v1::Token Tokens::Create(const std::string& user, const std::string& role) {
  // The name becomes a folder's.
  if (user.empty() || user.size() > 64 || user[0] == '.' || user[0] == '-' ||
      user.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-@") != std::string::npos) {
    throw InputError("a user's name is up to 64 lower-case letters, digits, '.', '_', '-' and '@'");
  }
  if (role != kUserRole && role != kWorkerRole && role != kAdminRole)
    throw InputError("a role is user, worker or admin");
  v1::Token token;
  token.set_id(RandomId().substr(0, 8));
  token.set_user(user);
  token.set_role(role);
  token.set_created_at(UnixSeconds());
  const std::string secret = RandomId() + RandomId();

  v1::Token stored = token;
  stored.set_secret(HashBytes(secret));
  state_.WithDatabase([&](Database& database) { database.SaveToken(stored); });
  const std::scoped_lock lock(mutex_);
  by_hash_[stored.secret()] = token;
  token.set_secret(secret);
  return token;
}

std::optional<v1::Token> Tokens::Find(std::string_view secret) const {
  const std::string hash = HashBytes(secret);
  const std::scoped_lock lock(mutex_);
  const auto found = by_hash_.find(hash);
  return found == by_hash_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<v1::Token> Tokens::FindBearer(std::string_view header) const {
  constexpr std::string_view kScheme = "Bearer ";
  return header.starts_with(kScheme) ? Find(header.substr(kScheme.size())) : std::nullopt;
}

std::vector<v1::Token> Tokens::List() const {
  const std::scoped_lock lock(mutex_);
  std::vector<v1::Token> tokens;
  tokens.reserve(by_hash_.size());
  for (const auto& [hash, token] : by_hash_) tokens.push_back(token);
  std::ranges::sort(tokens, {}, &v1::Token::created_at);
  return tokens;
}

std::vector<v1::Token> Tokens::Revoke(const std::string& id_or_user) {
  std::vector<v1::Token> revoked = List();
  std::erase_if(revoked, [&](const v1::Token& token) {
    return token.id() != id_or_user && token.user() != id_or_user;
  });
  if (revoked.empty()) throw InputError("no token has the id or the user \"{:.80}\"", id_or_user);
  for (const v1::Token& token : revoked) {
    state_.WithDatabase([&](Database& database) { database.DeleteToken(token.id()); });
    const std::scoped_lock lock(mutex_);
    std::erase_if(by_hash_, [&](const auto& entry) { return entry.second.id() == token.id(); });
  }
  return revoked;
}

}  // namespace graft
