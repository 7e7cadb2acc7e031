#include "coordinator/serving.h"

#include <algorithm>

#include "common/log.h"
#include "rpc/connection.h"

namespace graft {
namespace {

// A status travels in a header, and a client drops the call if that is over 8 kB. Each byte may take three.
grpc::Status StatusOf(grpc::StatusCode code, const std::exception& error) {
  return {code, fmt::format("{:.2000}", error.what())};
}

}  // namespace

grpc::Status Serve(const Tokens& tokens, const grpc::ServerContext& context,
                   std::initializer_list<const char*> roles,
                   const std::function<void(const v1::Token& caller)>& handle) {
  const auto header = context.client_metadata().find("authorization");
  const std::string_view value = header == context.client_metadata().end()
                                     ? ""
                                     : std::string_view(header->second.data(), header->second.size());
  const std::optional<v1::Token> caller = tokens.FindBearer(value);
  if (!caller)
    return {grpc::UNAUTHENTICATED,
            "the coordinator does not accept this token: it is missing, unknown or revoked"};
  if (!std::ranges::contains(roles, caller->role())) {
    return {grpc::PERMISSION_DENIED,
            fmt::format("this needs a token with the role {}, and yours has the role {}", *roles.begin(),
                        caller->role())};
  }
  try {
    handle(*caller);
    return grpc::Status::OK;
  } catch (const InputError& error) {
    return StatusOf(grpc::INVALID_ARGUMENT, error);
  } catch (const StaleAttempt& error) {
    return StatusOf(grpc::FAILED_PRECONDITION, error);
  } catch (const std::exception& error) {
    LogWarning("{}", error.what());
    return StatusOf(grpc::INTERNAL, error);
  }
}

void SendBytes(std::string_view bytes, grpc::ServerWriter<v1::Piece>& writer) {
  v1::Piece piece;
  ForEachPiece(bytes, [&](std::string_view part) {
    piece.set_data(std::string(part));
    if (!writer.Write(piece)) throw Unavailable("a download was cut off");
  });
}

void SendFile(const InputFile& file, grpc::ServerWriter<v1::Piece>& writer) {
  file.ForEachPiece([&](std::string_view piece) { SendBytes(piece, writer); });
}

void BeginFile(const std::string& path, grpc::ServerWriter<v1::Piece>& writer) {
  v1::Piece piece;
  piece.set_path(path);
  writer.Write(piece);
}

void SendDirectory(const Path& directory, grpc::ServerWriter<v1::Piece>& writer) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (!entry.is_regular_file()) continue;
    BeginFile(entry.path().lexically_relative(directory), writer);
    SendFile(InputFile(entry.path()), writer);
  }
}

v1::GroupStatus Describe(const Group& group) {
  v1::GroupStatus status;
  *status.mutable_info() = group.info;
  status.set_draining(group.draining);
  for (const RankSlot& slot : group.ranks) {
    if (!slot.seen) continue;
    v1::RankStatus& rank = *status.add_ranks();
    *rank.mutable_info() = slot.info;
    rank.set_jobs(static_cast<int>(slot.jobs().size()));
    rank.set_booked_bytes(slot.booked_bytes());
    for (const v1::JobRecord* job : slot.jobs()) {
      rank.set_tokens_per_second(rank.tokens_per_second() +
                                 job->progress().tokens_per_second() / job->ranks());
    }
  }
  return status;
}

}  // namespace graft
