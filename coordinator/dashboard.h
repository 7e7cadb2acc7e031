#pragma once

#include <memory>
#include <string>
#include <thread>

#include "coordinator/address.h"
#include "coordinator/certificate.h"
#include "coordinator/desk.h"
#include "coordinator/tokens.h"

namespace httplib {
class Server;
struct Request;
struct Response;
}  // namespace httplib

namespace graft {

// The dashboard's page, the calls behind it, and /metrics. All but the page need a user's token, as gRPC
// does.
class Dashboard {
 public:
  // With a certificate it speaks HTTPS.
  Dashboard(Desk& desk, const Tokens& tokens, const Certificate* certificate);
  ~Dashboard();

  // Serves from now on. Returns the port, or 0 if the address cannot be bound.
  int Listen(const Address& address);

  // Stands for the administrator's token here, and nowhere else. It is never stored.
  const std::string& guest_secret() const { return guest_secret_; }

 private:
  using Handler = std::function<void(const v1::Token& caller, const httplib::Request&, httplib::Response&)>;

  std::function<void(const httplib::Request&, httplib::Response&)> Guarded(Handler handle) const;
  void AddRoutes();

  Desk& desk_;
  const Tokens& tokens_;
  std::string guest_secret_ = RandomId();
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace graft
