#include "coordinator/coordinator.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>

#include "common/clock.h"
#include "common/log.h"
#include "coordinator/recovery.h"
#include "coordinator/services.h"
#include "rpc/connection.h"

namespace graft {
namespace {

constexpr double kTickSeconds = 0.05;
constexpr double kSweepSeconds = 3600;
constexpr int kThreadLimit = 512;  // Calls beyond it are refused, and workers repeat them.

Certificate LoadOrMakeCertificate(Database& database) {
  if (database.Setting("certificate").empty()) {
    const Certificate made = MakeCertificate(kCertificateName);
    database.SetSetting("private_key", made.private_key);
    database.SetSetting("certificate", made.certificate);
  }
  return {database.Setting("certificate"), database.Setting("private_key")};
}

}  // namespace

Coordinator::Coordinator(const CoordinatorOptions& options)
    : folder_(options.folder),
      state_(options.folder, options.cluster),
      tokens_(state_),
      desk_(state_),
      certificate_(state_.WithDatabase(LoadOrMakeCertificate)) {
  // Before any upload can be under way.
  ReconcileCheckpoints(state_);
  state_.Sweep(0);
  state_.ReserveDiskSpace();
  services_.push_back(MakeJobsService(state_, desk_, tokens_));
  services_.push_back(MakeAdminService(state_, tokens_));
  services_.push_back(MakeWorkersService(state_, tokens_));
  const Address bound = Bind(Address::Parse(options.listen, "--listen"), "port", options,
                             [this](const Address& address) { return Listen(address); });
  address_ = bound.Reached(options.advertise);
  if (options.dashboard != "off") OpenDashboard(options);
  WriteConnectionFile(worker_file(), kWorkerRole);
  WriteConnectionFile(admin_file(), kAdminRole);
  timekeeper_ = std::jthread([this](const std::stop_token& stop) { KeepTime(stop); });
}

Coordinator::~Coordinator() { server_->Shutdown(std::chrono::system_clock::now()); }

Address Coordinator::Bind(Address address, const char* setting, const CoordinatorOptions& options,
                          const std::function<int(const Address&)>& listen) {
  const std::string last_port =
      state_.WithDatabase([&](Database& database) { return database.Setting(setting); });
  if (address.port == 0 && options.keeps_port && !last_port.empty()) address.port = std::stoi(last_port);
  const int port = listen(address);
  if (port <= 0)
    throw Error("cannot listen on {}:{}: the port is in use, or the host is not this machine", address.host,
                address.port);
  state_.WithDatabase([&](Database& database) { database.SetSetting(setting, std::to_string(port)); });
  return {address.host, port};
}

// Tokens never cross a network in the clear.
void Coordinator::OpenDashboard(const CoordinatorOptions& options) {
  const Address wanted = Address::Parse(options.dashboard, "--dashboard");
  dashboard_ = std::make_unique<Dashboard>(desk_, tokens_, wanted.loopback() ? nullptr : &certificate_);
  const Address bound = Bind(wanted, "dashboard_port", options,
                             [this](const Address& address) { return dashboard_->Listen(address); });
  dashboard_url_ = bound.loopback() ? "http://" + bound.Reached("") + "/"
                                    : "https://" + bound.Reached(options.advertise) + "/";
}

int Coordinator::Listen(const Address& address) {
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({certificate_.private_key, certificate_.certificate});
  grpc::ResourceQuota quota;
  quota.SetMaxThreads(kThreadLimit);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int bound_port = 0;
  builder
      .AddListeningPort(fmt::format("{}:{}", address.host, address.port), grpc::SslServerCredentials(tls),
                        &bound_port)
      .SetResourceQuota(quota)
      .SetMaxReceiveMessageSize(kMessageLimitBytes)
      .SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 8)
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)  // Or a second server would quietly share the port.
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000)
      // Left to itself gRPC widens an upload's window, and holds all that the disk has not yet taken.
      .AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0)
      .AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  for (const auto& service : services_) builder.RegisterService(service.get());
  server_ = builder.BuildAndStart();
  return server_ ? bound_port : 0;
}

// The token stays the same from start to start, unless it was revoked or the file was removed.
void Coordinator::WriteConnectionFile(const Path& path, const char* role) {
  std::string secret = exists(path) ? ConnectionFile::Read(path).token : "";
  if (!tokens_.Find(secret)) secret = tokens_.Create(role, role).secret();
  ConnectionFile{address_, certificate_.certificate, secret, dashboard_url_}.Write(path);
}

void Coordinator::KeepTime(const std::stop_token& stop) {
  double swept_at = SteadySeconds();
  while (!stop.stop_requested()) {
    try {
      state_.Transact([](Cluster& cluster, double now) { cluster.Tick(now); });
      if (SteadySeconds() - swept_at > kSweepSeconds) {
        swept_at = SteadySeconds();
        state_.Sweep(kSweepSeconds);
      }
      Sleep(kTickSeconds);
    } catch (const std::exception& error) {
      LogWarning("{}", error.what());
      Sleep(1);
    }
  }
}

}  // namespace graft
