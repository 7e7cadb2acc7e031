#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace graft {

struct HttpRequest {
  std::string url;
  std::string
      token;  // If not empty, it is sent as a bearer token to the host of `url`, and to no other host.
  int timeout_seconds = 60;  // For connecting, and for each interval in which no data arrives.
  uint64_t first_byte = 0;   // If not 0, a GET asks for the range from this offset on.
};

struct HttpResponse {
  // Empty if there is no such header. `name` is in lower case.
  std::string GetHeader(const std::string& name) const;

  int64_t status = 0;                          // 0 if the exchange failed.
  std::string failure;                         // Why it failed.
  bool connected = false;                      // Whether a connection to the server was established.
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string redirect;                        // The absolute address that the response points to, if any.
};

// Receives consecutive parts of a body. `offset` is the position of `bytes` in the whole resource: it starts
// at 0 if the server ignores the requested range. It may throw.
using BodyReceiver = std::function<void(uint64_t offset, std::string_view bytes)>;

// Follows no redirect.
HttpResponse HttpHead(const HttpRequest& request);
// Follows redirects. `receive` gets only the body of a successful response.
HttpResponse HttpGet(const HttpRequest& request, const BodyReceiver& receive);

std::string EscapeUrlPart(const std::string& text);

}  // namespace graft
