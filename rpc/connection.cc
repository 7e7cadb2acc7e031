#include "rpc/connection.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>

#include <chrono>

namespace graft {

void StartGrpc() {
  if (Environment("GRPC_VERBOSITY").empty())
    gpr_set_log_verbosity(static_cast<gpr_log_severity>(GPR_LOG_SEVERITY_ERROR + 1));
  grpc_init();
}

Connection::Connection(ConnectionFile file) : file_(std::move(file)) {
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kCertificateName);
  arguments.SetMaxReceiveMessageSize(kMessageLimitBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // An upload must not hold up the heartbeats.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // Pings find a dead link under a call that has no deadline.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  channel_ = grpc::CreateCustomChannel(
      file_.address, grpc::SslCredentials({.pem_root_certs = file_.certificate}), arguments);
}

std::unique_ptr<grpc::ClientContext> Connection::NewContext(double timeout_seconds) const {
  // A call on a broken channel fails at once, and gRPC mends the channel only while some thread waits on it.
  if (channel_->GetState(true) != GRPC_CHANNEL_READY)
    channel_->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(1));
  auto context = std::make_unique<grpc::ClientContext>();
  context->AddMetadata("authorization", "Bearer " + file_.token);
  if (timeout_seconds > 0) {
    context->set_deadline(std::chrono::system_clock::now() +
                          std::chrono::milliseconds(static_cast<int64_t>(timeout_seconds * 1000)));
  }
  return context;
}

void Connection::Check(const grpc::Status& status) const {
  switch (status.error_code()) {
    case grpc::OK:
      return;
    case grpc::INVALID_ARGUMENT:
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED:
      throw InputError("{}", status.error_message());
    case grpc::FAILED_PRECONDITION:
      throw StaleAttempt("{}", status.error_message());
    case grpc::UNAVAILABLE:
    case grpc::DEADLINE_EXCEEDED:
      throw Unavailable("cannot reach the coordinator at {}: {}", file_.address, status.error_message());
    default:
      throw Unavailable("the coordinator at {} failed: {}", file_.address, status.error_message());
  }
}

}  // namespace graft
