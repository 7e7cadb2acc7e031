#include "checkpoints/http.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "common/text.h"

namespace graft {
namespace {

class Exchange {
 public:
  explicit Exchange(const HttpRequest& request) : first_byte_(request.first_byte) {
    Set(CURLOPT_URL, request.url.c_str());
    Set(CURLOPT_CONNECTTIMEOUT, int64_t{request.timeout_seconds});
    Set(CURLOPT_USERAGENT, "graft");
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_HEADERDATA, this);
    Set(CURLOPT_HEADERFUNCTION, &Exchange::OnHeader);
    if (!request.token.empty()) {  // libcurl keeps credentials from the hosts that it is redirected to.
      Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      Set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
  }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  HttpResponse Perform(const BodyReceiver& receive = {}) {
    receive_ = receive;
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_WRITEFUNCTION, &Exchange::OnBody);
    const CURLcode result = curl_easy_perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    curl_off_t connect_microseconds = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_PRETRANSFER_TIME_T, &connect_microseconds);
    response_.connected = connect_microseconds > 0;
    if (result == CURLE_OK || result == CURLE_HTTP_RETURNED_ERROR) {
      const char* redirect = nullptr;
      curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
      curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &redirect);
      if (redirect != nullptr) response_.redirect = redirect;
    } else {
      response_.failure = curl_easy_strerror(result);
    }
    return response_;
  }

 private:
  static size_t OnHeader(const char* bytes, size_t, size_t count, void* self) {
    const std::string_view line(bytes, count);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      static_cast<Exchange*>(self)->response_.headers[Lower(line.substr(0, colon))] =
          Trim(line.substr(colon + 1));
    }
    return count;
  }

  static size_t OnBody(const char* bytes, size_t, size_t count, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      constexpr int64_t kPartialContent = 206;
      int64_t status = 0;
      curl_easy_getinfo(exchange.handle_.get(), CURLINFO_RESPONSE_CODE, &status);
      if (status >= 300) return count;
      exchange.receive_((status == kPartialContent ? exchange.first_byte_ : 0) + exchange.received_bytes_,
                        {bytes, count});
      exchange.received_bytes_ += count;
      return count;
    } catch (...) {  // An exception must not cross libcurl.
      exchange.thrown_ = std::current_exception();
      return 0;
    }
  }

  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  uint64_t first_byte_;
  uint64_t received_bytes_ = 0;
  BodyReceiver receive_;
  std::exception_ptr thrown_;
  HttpResponse response_;
};

}  // namespace

std::string HttpResponse::GetHeader(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResponse HttpHead(const HttpRequest& request) {
  Exchange exchange(request);
  exchange.Set(CURLOPT_NOBODY, 1L);
  exchange.Set(CURLOPT_TIMEOUT, int64_t{request.timeout_seconds});
  return exchange.Perform();
}

HttpResponse HttpGet(const HttpRequest& request, const BodyReceiver& receive) {
  Exchange exchange(request);
  exchange.Set(CURLOPT_FOLLOWLOCATION, 1L);
  exchange.Set(CURLOPT_MAXREDIRS, 10L);
  exchange.Set(CURLOPT_FAILONERROR, 1L);
  exchange.Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  exchange.Set(CURLOPT_LOW_SPEED_TIME, int64_t{request.timeout_seconds});
  if (request.first_byte > 0) exchange.Set(CURLOPT_RANGE, (std::to_string(request.first_byte) + "-").c_str());
  return exchange.Perform(receive);
}

std::string EscapeUrlPart(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace graft
