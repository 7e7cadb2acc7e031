#include "checkpoints/hub_client.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/clock.h"
#include "common/log.h"
#include "common/sha256.h"
#include "common/text.h"

namespace graft {
namespace {

constexpr int kRequestTimeoutSeconds = 60;
constexpr int kCachedRequestTimeoutSeconds = 10;

// Empty unless `text` starts with a digit.
std::optional<uint64_t> ParseLeadingNumber(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

int GetTimeoutSeconds(const char* variable, int default_seconds) {
  constexpr uint64_t kTimeoutLimitSeconds = 3600;
  const uint64_t seconds = ParseLeadingNumber(Environment(variable)).value_or(0);
  return seconds == 0 ? default_seconds : static_cast<int>(std::min(seconds, kTimeoutLimitSeconds));
}

bool IsSuccess(const HttpResponse& response) { return response.status >= 200 && response.status < 400; }

std::string DescribeFailure(const HttpResponse& response) {
  return response.status == 0 ? response.failure : fmt::format("HTTP {}", response.status);
}

// The delay in Retry-After, or for a 429 in the hub's `RateLimit: "api";r=0;t=55`.
std::optional<uint64_t> GetRequestedDelaySeconds(const HttpResponse& response) {
  const std::string rate_limit = response.GetHeader("ratelimit");
  constexpr std::string_view kExhausted = ";r=0;t=";
  if (response.status == 429 && rate_limit.contains(kExhausted))
    return ParseLeadingNumber(rate_limit.substr(rate_limit.find(kExhausted) + kExhausted.size()));
  return ParseLeadingNumber(response.GetHeader("retry-after"));
}

// Counts the consecutive failures of one request.
class Backoff {
 public:
  // Sleeps and returns true if the request for `resource` is to be repeated.
  bool WaitForRetry(const HttpResponse& response, const std::string& resource) {
    constexpr double kFirstDelaySeconds = 0.25;
    constexpr double kDelayLimitSeconds = 600;
    if (retry_count_ >= GetRetryLimit(response)) return false;
    const std::optional<uint64_t> requested_seconds = GetRequestedDelaySeconds(response);
    const double delay_seconds = requested_seconds ? static_cast<double>(*requested_seconds)
                                                   : kFirstDelaySeconds * (1 << retry_count_);
    if (delay_seconds > kDelayLimitSeconds) return false;
    ++retry_count_;
    LogWarning("request for {} failed ({}). Retrying in {} s.", resource, DescribeFailure(response),
               delay_seconds);
    Sleep(delay_seconds);
    return true;
  }

 private:
  static int GetRetryLimit(const HttpResponse& response) {
    const int64_t status = response.status;
    if (status == 0 || status == 408 || status == 429 || status >= 500) return 6;
    // The hub gives its own 404s an error code. One without it may be a proxy's transient fault, or final.
    return status == 404 && response.GetHeader("x-error-code").empty() ? 1 : 0;
  }

  int retry_count_ = 0;
};

HttpResponse SendWithRetries(const std::string& resource, const std::function<HttpResponse()>& send) {
  Backoff backoff;
  HttpResponse response = send();
  while (backoff.WaitForRetry(response, resource)) response = send();
  return response;
}

// The query string of the next page in a Link header, or "". Its host is ignored, since it would receive the
// token.
std::string GetNextPageQuery(const HttpResponse& response) {
  const std::string links = response.GetHeader("link");
  const size_t end = links.find(R"(>; rel="next")");
  if (end == std::string::npos) return "";
  const size_t start = links.find('?', links.rfind('<', end));
  if (start > end) throw Error("the hub's Link header has no query string: {:.200}", links);
  return links.substr(start, end - start);
}

void AddListedFiles(const Json& page, HubListing& listing) {
  for (const Json& entry : page.get_ref<const Json::array_t&>()) {
    if (entry.at("type") != "file") continue;
    const Json lfs = ValueOr(entry, "lfs", Json::object());
    listing[entry.at("path")] = {entry.at("size"), entry.at("oid"), ValueOr<std::string>(lfs, "oid", "")};
  }
}

}  // namespace

bool IsCommit(std::string_view text) { return text.size() == 40 && IsHex(text); }

bool IsPlainPath(std::string_view path, int max_part_count) {
  const auto is_plain = [](unsigned char character) {
    return std::isalnum(character) != 0 || std::string_view("-_./").contains(static_cast<char>(character));
  };
  return !path.empty() && std::isalnum(static_cast<unsigned char>(path[0])) != 0 && !path.ends_with('/') &&
         std::ranges::all_of(path, is_plain) && !path.contains("..") &&
         std::ranges::count(path, '/') < max_part_count;
}

HubClient::HubClient(std::string endpoint, std::string token, std::string model_id)
    : endpoint_(std::move(endpoint)), token_(std::move(token)), model_id_(std::move(model_id)) {
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

std::string HubClient::GetFileUrl(const std::string& revision, const std::string& path) const {
  std::string url = fmt::format("{}/{}/resolve/{}", endpoint_, model_id_, EscapeUrlPart(revision));
  for (const Path& part : Path(path)) url += "/" + EscapeUrlPart(part);
  return url;
}

HttpResponse HubClient::RequestHeaders(const std::string& revision, const std::string& path,
                                       int timeout_seconds) const {
  constexpr int kRedirectLimit = 5;
  HttpRequest request{GetFileUrl(revision, path), token_,
                      GetTimeoutSeconds("HF_HUB_ETAG_TIMEOUT", timeout_seconds)};
  HttpResponse response = HttpHead(request);
  // A renamed model redirects within the hub before any response describes the file.
  for (int hop = 0; hop < kRedirectLimit && response.redirect.starts_with(endpoint_ + "/") &&
                    !response.headers.contains("x-linked-etag");
       ++hop) {
    request.url = response.redirect;
    response = HttpHead(request);
  }
  return response;
}

void HubClient::ThrowFailure(const HttpResponse& response, const std::string& resource) const {
  const bool denied = response.status == 401 || response.status == 403;
  if (denied || (response.status == 404 && resource == model_id_)) {
    throw InputError(
        "{} is not a folder, nor a model that {} lets you read (HTTP {}). "
        "Check the name and the revision; for a gated or private model, set HF_TOKEN.",
        model_id_, endpoint_, response.status);
  }
  throw Error("cannot fetch {} from {}: {}{}", resource, endpoint_, DescribeFailure(response),
              IsSuccess(response) ? ", but not with the hub's headers. Check HF_ENDPOINT." : "");
}

std::string HubClient::ResolveCommit(const std::string& revision) const {
  const HttpResponse response = SendWithRetries(
      model_id_, [&] { return RequestHeaders(revision, "config.json", kRequestTimeoutSeconds); });
  std::string commit = response.GetHeader("x-repo-commit");
  if (!IsSuccess(response) || !IsCommit(commit)) ThrowFailure(response, model_id_);
  return commit;
}

std::optional<std::string> HubClient::TryResolveCommit(const std::string& revision) const {
  const HttpResponse response = RequestHeaders(revision, "config.json", kCachedRequestTimeoutSeconds);
  std::string commit = response.GetHeader("x-repo-commit");
  if (IsSuccess(response) && IsCommit(commit)) return commit;
  LogWarning("cannot check {} for a newer commit of {} ({}). Using the cached commit.", endpoint_, model_id_,
             DescribeFailure(response));
  return std::nullopt;
}

bool HubClient::IsReachable(const std::string& commit) const {
  return HttpHead({GetFileUrl(commit, "config.json"), token_, kCachedRequestTimeoutSeconds}).connected;
}

std::optional<HubListing> HubClient::ListFiles(const std::string& commit) const {
  constexpr size_t kListingLimitBytes = 256'000'000;
  const std::string resource = "the file list of " + model_id_;
  const std::string url = fmt::format("{}/api/models/{}/tree/{}", endpoint_, model_id_, commit);
  const int timeout_seconds = GetTimeoutSeconds("HF_HUB_ETAG_TIMEOUT", kRequestTimeoutSeconds);
  HubListing listing;
  size_t total_bytes = 0;
  for (std::string query = "?recursive=true&expand=false"; !query.empty();) {
    std::string body;
    const auto append_to_body = [&](uint64_t, std::string_view bytes) {
      body += bytes;
      total_bytes += bytes.size();
      if (total_bytes > kListingLimitBytes)
        throw Error("{} exceeds {}", resource, ByteSize(kListingLimitBytes));
    };
    const HttpResponse response = SendWithRetries(resource, [&] {
      body.clear();
      return HttpGet({url + query, token_, timeout_seconds}, append_to_body);
    });
    if (response.status == 404 && listing.empty()) return std::nullopt;
    if (response.status != 200) ThrowFailure(response, resource);
    ReadingJson(resource, [&] { AddListedFiles(ParseJson(body, "the response"), listing); });
    query = GetNextPageQuery(response);
  }
  return listing;
}

std::optional<HubFile> HubClient::DescribeFile(const std::string& commit, const std::string& path) const {
  const std::string resource = fmt::format("{} of {}", path, model_id_);
  const HttpResponse response =
      SendWithRetries(resource, [&] { return RequestHeaders(commit, path, kRequestTimeoutSeconds); });
  if (response.status == 404 && response.GetHeader("x-error-code") == "EntryNotFound") return std::nullopt;
  // For a large file the hub responds with a redirect, and describes the file in X-Linked headers.
  const auto get_header = [&](const std::string& linked_name, const std::string& name) {
    return response.GetHeader(response.headers.contains(linked_name) ? linked_name : name);
  };
  std::string etag = get_header("x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const std::optional<uint64_t> size_bytes =
      ParseLeadingNumber(get_header("x-linked-size", "content-length"));
  if (!IsSuccess(response) || etag.empty() || !size_bytes) ThrowFailure(response, resource);
  return HubFile{*size_bytes, etag, IsHash(etag) ? etag : ""};
}

void HubClient::DownloadFile(const std::string& commit, const std::string& path, uint64_t size_bytes,
                             ResumableFile& output) const {
  constexpr double kReportIntervalSeconds = 3;
  const std::string resource = fmt::format("{} of {}", path, model_id_);
  double reported_at = SteadySeconds();
  const auto write_part = [&](uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > size_bytes)
      throw Error("{} has more than the {} bytes that {} lists for it", resource, size_bytes, endpoint_);
    output.Write(offset, bytes);
    if (SteadySeconds() - reported_at < kReportIntervalSeconds) return;
    reported_at = SteadySeconds();
    LogInfo("{}: {} of {}", path, ByteSize(offset), ByteSize(size_bytes));
  };
  LogInfo("downloading {}", resource);
  HttpRequest request{GetFileUrl(commit, path), token_,
                      GetTimeoutSeconds("HF_HUB_DOWNLOAD_TIMEOUT", kRequestTimeoutSeconds)};
  Backoff backoff;
  while (output.size() < size_bytes) {
    request.first_byte = output.size();
    HttpResponse response = HttpGet(request, write_part);
    if (output.size() == size_bytes) return;
    if (IsSuccess(response)) response = {.failure = "the body is incomplete"};
    if (output.size() > request.first_byte) backoff = {};
    if (!backoff.WaitForRetry(response, resource)) ThrowFailure(response, resource);
  }
}

}  // namespace graft
