#include "common/error.h"
#include "coordinator/services.h"
#include "coordinator/serving.h"
#include "graft/v1/client.grpc.pb.h"

namespace graft {
namespace {

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(State& state, Tokens& tokens) : state_(state), tokens_(tokens) {}

  grpc::Status Drain(grpc::ServerContext* context, const v1::DrainRequest* request,
                     v1::GroupList* reply) override {
    return ForAdmin(context, [&] {
      state_.Transact([&](Cluster& cluster, double now) {
        for (const std::string& id : request->groups()) {
          if (!cluster.groups().contains(id))
            throw InputError("there is no group \"{:.80}\". graft workers lists them.", id);
        }
        for (const auto& [id, group] : cluster.groups()) {
          if (!request->groups().empty() && !std::ranges::contains(request->groups(), id)) continue;
          cluster.Drain(id, now);
          *reply->add_groups() = Describe(group);
        }
      });
    });
  }

  grpc::Status CreateToken(grpc::ServerContext* context, const v1::Token* request,
                           v1::Token* reply) override {
    return ForAdmin(context, [&] { *reply = tokens_.Create(request->user(), request->role()); });
  }

  grpc::Status ListTokens(grpc::ServerContext* context, const v1::Nothing*, v1::TokenList* reply) override {
    return ForAdmin(context, [&] {
      for (const v1::Token& token : tokens_.List()) *reply->add_tokens() = token;
    });
  }

  grpc::Status RevokeToken(grpc::ServerContext* context, const v1::Token* request,
                           v1::TokenList* reply) override {
    return ForAdmin(context, [&] {
      for (const v1::Token& token : tokens_.Revoke(request->id().empty() ? request->user() : request->id()))
        *reply->add_tokens() = token;
    });
  }

  grpc::Status Backup(grpc::ServerContext* context, const v1::Nothing*,
                      grpc::ServerWriter<v1::Piece>* writer) override {
    return ForAdmin(context, [&] {
      const TemporaryPath snapshot(state_.artifacts().scratch_directory());
      state_.WriteSnapshot(snapshot.path());
      SendDirectory(snapshot.path(), *writer);
    });
  }

 private:
  grpc::Status ForAdmin(const grpc::ServerContext* context, const std::function<void()>& handle) const {
    return Serve(tokens_, *context, {kAdminRole}, [&](const v1::Token&) { handle(); });
  }

  State& state_;
  Tokens& tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminService(State& state, Tokens& tokens) {
  return std::make_unique<AdminService>(state, tokens);
}

}  // namespace graft
