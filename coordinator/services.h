#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>

#include "coordinator/desk.h"
#include "coordinator/tokens.h"

// The gRPC services of proto/graft/v1/: thin shells around State.
namespace graft {

std::unique_ptr<grpc::Service> MakeJobsService(State& state, Desk& desk, const Tokens& tokens);
std::unique_ptr<grpc::Service> MakeAdminService(State& state, Tokens& tokens);
std::unique_ptr<grpc::Service> MakeWorkersService(State& state, const Tokens& tokens);

}  // namespace graft
