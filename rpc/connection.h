#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>

#include "common/error.h"
#include "graft/v1/cluster.pb.h"
#include "rpc/connection_file.h"

namespace graft {

// The coordinator could not be reached, or could not do its part just now. The call may be repeated.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// The attempt that a worker spoke for is no longer its own.
class StaleAttempt : public Error {
 public:
  using Error::Error;
};

// One TLS connection to a coordinator. Any thread may use it. A failed call throws Unavailable, StaleAttempt
// or InputError.
class Connection {
 public:
  explicit Connection(ConnectionFile file);

  const ConnectionFile& file() const { return file_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // A timeout of 0 waits for as long as the connection is alive.
  template <typename Stub, typename Request, typename Reply>
  Reply Call(Stub& stub, grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request, double timeout_seconds = 30) const {
    Reply reply;
    Check((stub.*method)(NewContext(timeout_seconds).get(), request, &reply));
    return reply;
  }

  // Calls a method that streams pieces of a file back.
  template <typename Stub, typename Request>
  void Receive(Stub& stub,
               std::unique_ptr<grpc::ClientReader<v1::Piece>> (Stub::*method)(grpc::ClientContext*,
                                                                              const Request&),
               const Request& request, const std::function<void(const v1::Piece&)>& on_piece) const {
    const auto context = NewContext(0);
    const auto reader = (stub.*method)(context.get(), request);
    for (v1::Piece piece; reader->Read(&piece);) on_piece(piece);
    Check(reader->Finish());
  }

  // Calls a method that takes a stream. `produce` is given a function that sends one part.
  template <typename Stub, typename Part, typename Reply, typename Produce>
  Reply Send(Stub& stub,
             std::unique_ptr<grpc::ClientWriter<Part>> (Stub::*method)(grpc::ClientContext*, Reply*),
             Produce produce) const {
    Reply reply;
    const auto context = NewContext(0);
    const auto writer = (stub.*method)(context.get(), &reply);
    produce([&](const Part& part) { writer->Write(part); });  // Finish says why a write failed.
    writer->WritesDone();
    Check(writer->Finish());
    return reply;
  }

 private:
  std::unique_ptr<grpc::ClientContext> NewContext(double timeout_seconds) const;
  void Check(const grpc::Status& status) const;

  ConnectionFile file_;
  std::shared_ptr<grpc::Channel> channel_;
};

// The largest request or reply. Files go in pieces.
inline constexpr int kMessageLimitBytes = 64 << 20;

// For the life of the process. Otherwise gRPC shuts down with its last channel or server, which after a large
// transfer waits up to ten seconds for a poller. It logs nothing unless GRPC_VERBOSITY is set: whatever
// matters comes back as a status.
void StartGrpc();

}  // namespace graft
