#include "coordinator/dashboard.h"

#include <httplib.h>

#include <charconv>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "coordinator/monitoring.h"
#include "reports/page.h"
#include "reports/summary.h"

namespace graft {
namespace {

using httplib::Request;
using httplib::Response;

// Through a provider, or the library would compress it, slowly, on cores that may be training.
void Send(Response& response, std::string body, const char* type) {
  const auto text = std::make_shared<const std::string>(std::move(body));
  response.set_content_provider(text->size(), type,
                                [text](size_t offset, size_t count, httplib::DataSink& sink) {
                                  return offset <= text->size() && count <= text->size() - offset &&
                                         sink.write(text->data() + offset, count);
                                });
}

void SendJson(Response& response, const Json& json) { Send(response, Dump(json), "application/json"); }

void Refuse(Response& response, int status, const std::string& why) {
  response.status = status;
  SendJson(response, {{"error", why}});
}

// 0 if the query has none.
int NumberIn(const Request& request, const char* name) {
  const std::string text = request.get_param_value(name);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

v1::Selection SelectionOf(const v1::Token& caller, const Request& request) {
  v1::Selection selection;
  for (size_t i = 0; i < request.get_param_value_count("job"); ++i)
    selection.add_jobs(request.get_param_value("job", i));
  selection.set_with_events(!selection.jobs().empty());
  selection.set_all_users(caller.role() == kAdminRole);
  selection.set_containing(request.get_param_value("containing"));
  selection.set_skip(NumberIn(request, "skip"));
  for (int state = 1; state < v1::JobState_ARRAYSIZE; ++state) {
    if (StateName(static_cast<v1::JobState>(state)) == request.get_param_value("state"))
      selection.set_state(static_cast<v1::JobState>(state));
  }
  return selection;
}

std::unique_ptr<httplib::Server> NewHttpServer(const Certificate* certificate) {
  if (certificate == nullptr) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>([certificate](SSL_CTX& context) {
    const auto memory = [](const std::string& pem) {
      return std::unique_ptr<BIO, int (*)(BIO*)>(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
    };
    const std::unique_ptr<X509, void (*)(X509*)> own(
        PEM_read_bio_X509(memory(certificate->certificate).get(), nullptr, nullptr, nullptr), X509_free);
    const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
        PEM_read_bio_PrivateKey(memory(certificate->private_key).get(), nullptr, nullptr, nullptr),
        EVP_PKEY_free);
    return SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION) == 1 &&
           SSL_CTX_use_certificate(&context, own.get()) == 1 &&
           SSL_CTX_use_PrivateKey(&context, key.get()) == 1;
  });
}

}  // namespace

Dashboard::Dashboard(Desk& desk, const Tokens& tokens, const Certificate* certificate)
    : desk_(desk), tokens_(tokens), server_(NewHttpServer(certificate)) {
  server_
      ->set_default_headers(
          {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}})
      .set_pre_routing_handler(
          [](const Request& request, Response& response) {  // It would read a body of any size.
            const bool empty =
                request.get_header_value("Content-Length") == "0" && !request.has_header("Transfer-Encoding");
            if (request.method == "GET" || empty) return httplib::Server::HandlerResponse::Unhandled;
            Refuse(response, 413, "no call takes a body");
            return httplib::Server::HandlerResponse::Handled;
          })
      .set_keep_alive_max_count(1)  // An idle connection would hold a thread, and delay the exit.
      .set_keep_alive_timeout(1)
      .set_tcp_nodelay(true)
      .set_socket_options(
          [](socket_t socket) {  // The library's own would let a second server share the port.
            const int yes = 1;
            setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
          });
  AddRoutes();
}

Dashboard::~Dashboard() { server_->stop(); }

int Dashboard::Listen(const Address& address) {
  const std::string host =
      address.host.starts_with('[') ? address.host.substr(1, address.host.size() - 2) : address.host;
  const int port = address.port == 0                           ? server_->bind_to_any_port(host)
                   : server_->bind_to_port(host, address.port) ? address.port
                                                               : 0;
  if (port <= 0) return 0;
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) Sleep(0.001);  // Until then it could not be stopped.
  return port;
}

std::function<void(const Request&, Response&)> Dashboard::Guarded(Handler handle) const {
  return [this, serve = std::move(handle)](const Request& request, Response& response) {
    const std::string header = request.get_header_value("Authorization");
    std::optional<v1::Token> caller = tokens_.FindBearer(header);
    if (HashBytes(header) == HashBytes("Bearer " + guest_secret_)) {
      caller.emplace().set_user(kAdminRole);
      caller->set_role(kAdminRole);
    }
    if (!caller)
      return Refuse(response, 401,
                    "the coordinator does not accept this token: it is missing, unknown or revoked");
    if (caller->role() == kWorkerRole)
      return Refuse(response, 403, "this needs a user's token, and yours is a worker's");
    try {
      serve(*caller, request, response);
    } catch (const InputError& error) {
      Refuse(response, 400, error.what());
    } catch (const std::exception& error) {
      LogWarning("{}", error.what());
      Refuse(response, 500, error.what());
    }
  };
}

void Dashboard::AddRoutes() {
  server_->Get("/", [](const Request&, Response& response) {
    Send(response, DashboardPage(), "text/html; charset=utf-8");
  });
  server_->Get("/metrics", Guarded([this](const v1::Token& caller, const Request&, Response& response) {
                 Send(response, PrometheusText(desk_.Count(caller), desk_.Workers()),
                      "text/plain; version=0.0.4; charset=utf-8");
               }));
  server_->Get("/api/cluster", Guarded([this](const v1::Token& caller, const Request&, Response& response) {
                 Json cluster = Summary(desk_.Workers());
                 cluster.update({{"user", caller.user()}, {"counts", Json::object()}});
                 const Desk::Census census = desk_.Count(caller);
                 for (const auto& [state, count] : census.counts) cluster["counts"][StateName(state)] = count;
                 SendJson(response, cluster);
               }));
  server_->Get("/api/jobs",
               Guarded([this](const v1::Token& caller, const Request& request, Response& response) {
                 SendJson(response, PageData(desk_.Status(caller, SelectionOf(caller, request))));
               }));
  server_->Get("/api/curves",
               Guarded([this](const v1::Token& caller, const Request& request, Response& response) {
                 v1::CurveRequest curves;
                 *curves.mutable_selection() = SelectionOf(caller, request);
                 curves.set_points(kChartPoints);
                 curves.set_first_step(NumberIn(request, "first"));
                 curves.set_last_step(NumberIn(request, "last"));
                 SendJson(response, PageData(desk_.Curves(caller, curves)));
               }));
  server_->Post("/api/cancel",
                Guarded([this](const v1::Token& caller, const Request& request, Response& response) {
                  v1::ControlRequest control;
                  *control.mutable_selection() = SelectionOf(caller, request);
                  control.set_action(v1::ControlRequest::ACTION_CANCEL);
                  SendJson(response, PageData(desk_.Control(caller, control)));
                }));
  server_->Get("/api/download",
               Guarded([this](const v1::Token& caller, const Request& request, Response& response) {
                 const auto file =
                     std::make_shared<const InputFile>(desk_.Result(caller, SelectionOf(caller, request)));
                 response.set_content_provider(file->size(), "application/octet-stream",
                                               [file](size_t offset, size_t count, httplib::DataSink& sink) {
                                                 try {
                                                   const std::string piece =
                                                       file->Read(offset, std::min(count, kPieceBytes));
                                                   return sink.write(piece.data(), piece.size());
                                                 } catch (const Error&) {
                                                   return false;  // The library would let it end the process.
                                                 }
                                               });
               }));
}

}  // namespace graft
