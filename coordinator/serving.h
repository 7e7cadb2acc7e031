#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <initializer_list>

#include "coordinator/tokens.h"

// What the services have in common.
namespace graft {

// Runs `handle` for a caller whose token has one of `roles`, and turns what it throws into a status.
grpc::Status Serve(const Tokens& tokens, const grpc::ServerContext& context,
                   std::initializer_list<const char*> roles,
                   const std::function<void(const v1::Token& caller)>& handle);

void SendBytes(std::string_view bytes, grpc::ServerWriter<v1::Piece>& writer);
void SendFile(const InputFile& file, grpc::ServerWriter<v1::Piece>& writer);
// In a stream of several files, the bytes that follow belong to the file with the relative `path`.
void BeginFile(const std::string& path, grpc::ServerWriter<v1::Piece>& writer);
void SendDirectory(const Path& directory, grpc::ServerWriter<v1::Piece>& writer);

v1::GroupStatus Describe(const Group& group);

}  // namespace graft
