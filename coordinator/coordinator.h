#pragma once

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "coordinator/dashboard.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace graft {

inline constexpr const char* kUsualDashboard = "127.0.0.1:0";

struct CoordinatorOptions {
  Path folder;
  std::string listen = "127.0.0.1:0";       // Port 0: the one from last time, or else a free one.
  std::string advertise;                    // The host in the connection files. Empty: the one listened on.
  bool keeps_port = true;                   // False if nobody outlives this coordinator to look for it again.
  std::string dashboard = kUsualDashboard;  // Like `listen`, or "off".
  ClusterOptions cluster;
};

// Serves from construction to destruction. The connection files are in the folder once it listens.
class Coordinator {
 public:
  explicit Coordinator(const CoordinatorOptions& options);
  ~Coordinator();

  const std::string& address() const { return address_; }
  // Both are empty without a dashboard. The link opens it as the administrator, until this process ends.
  const std::string& dashboard_url() const { return dashboard_url_; }
  std::string guest_link() const {
    return dashboard_ ? dashboard_url_ + "#token=" + dashboard_->guest_secret() : "";
  }
  Path admin_file() const { return folder_ / "admin.json"; }
  Path worker_file() const { return folder_ / "worker.json"; }
  State& state() { return state_; }

 private:
  // Has `listen` bind the address, with the port from last time in place of 0, and returns it as bound.
  Address Bind(Address address, const char* setting, const CoordinatorOptions& options,
               const std::function<int(const Address&)>& listen);
  int Listen(const Address& address);
  void OpenDashboard(const CoordinatorOptions& options);
  void WriteConnectionFile(const Path& path, const char* role);
  void KeepTime(const std::stop_token& stop);

  Path folder_;
  State state_;
  Tokens tokens_;
  Desk desk_;
  Certificate certificate_;
  std::string address_, dashboard_url_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Dashboard> dashboard_;
  std::jthread timekeeper_;
};

}  // namespace graft
