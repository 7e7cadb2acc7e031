#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"
#include "common/json.h"

namespace graft {
namespace {

struct TokenArguments {
  ClusterArguments cluster;
  std::string user;
  std::string role = "user";
  Path out;
};

void PrintTokens(const v1::TokenList& list, bool as_json) {
  Json tokens = Json::array();
  std::vector<TableRow> rows = {{"ID", "USER", "ROLE", "CREATED"}};
  for (const v1::Token& token : list.tokens()) {
    tokens.push_back({{"id", token.id()},
                      {"user", token.user()},
                      {"role", token.role()},
                      {"created_at", token.created_at()}});
    rows.push_back({token.id(), token.user(), token.role(), LocalTime(token.created_at())});
  }
  as_json ? fmt::print("{}\n", Dump({{"tokens", tokens}}, 2)) : PrintTable(rows);
}

// The secret goes to a private file and never to the terminal, where it would be logged.
v1::TokenList CreateToken(Client& client, const TokenArguments& arguments, const v1::Token& request) {
  const Path out = arguments.out.empty() ? Path(arguments.user + ".json") : arguments.out;
  if (exists(out)) throw InputError("{} exists. Name another file with --out.", out.string());
  v1::TokenList created;
  *created.add_tokens() = client.Call(&v1::Admin::Stub::CreateToken, request);
  ConnectionFile file = client.file();
  file.token = created.tokens(0).secret();
  file.Write(out);
  fmt::print(stderr, "Wrote {}. Whoever has it can act as {}.\n", out.string(), arguments.user);
  return created;
}

}  // namespace

Action DefineToken(CLI::App& command) {
  const auto arguments = std::make_shared<TokenArguments>();
  command.require_subcommand(1)->fallthrough();
  arguments->cluster.AddTo(command);
  CLI::App* create = command.add_subcommand("create", "Write a connection file for a user");
  create->add_option("USER", arguments->user, "The user's name")->required();
  create->add_option("--role", arguments->role, "What the token may do")
      ->check(CLI::IsMember({"user", "worker", "admin"}))
      ->capture_default_str();
  create->add_option("--out", arguments->out, "The file to write; by default USER.json");
  create->footer("Example:\n  graft token create ada --out ada.json");
  command.add_subcommand("list", "Show the tokens, without their secrets")
      ->footer("Example:\n  graft token list");
  CLI::App* revoke = command.add_subcommand("revoke", "Take a token away");
  revoke->footer("Example:\n  graft token revoke ada");
  revoke->add_option("TOKEN", arguments->user, "A token's id, or a user's name for all of theirs")
      ->required();
  return [=] {
    Client client(arguments->cluster.ReadFile());
    v1::Token request;
    request.set_user(arguments->user);
    request.set_role(arguments->role);
    PrintTokens(create->parsed()   ? CreateToken(client, *arguments, request)
                : revoke->parsed() ? client.Call(&v1::Admin::Stub::RevokeToken, request)
                                   : client.Call(&v1::Admin::Stub::ListTokens, v1::Nothing()),
                arguments->cluster.json);
    return 0;
  };
}

}  // namespace graft
