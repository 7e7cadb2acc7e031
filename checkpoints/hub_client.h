#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "checkpoints/http.h"
#include "checkpoints/resumable_file.h"
#include "common/json.h"

namespace graft {

struct HubFile {
  // The file's name under blobs/ in the cache.
  const std::string& GetEtag() const { return sha256.empty() ? blob_id : sha256; }

  uint64_t size_bytes = 0;
  std::string blob_id;  // Git's object id.
  std::string sha256;   // Only for a file in Git LFS.
};

using HubListing = std::map<std::string, HubFile>;  // By path in the repository.

bool IsCommit(std::string_view text);
// Whether `path` has at most `max_part_count` plain names between slashes, and so cannot leave a directory.
bool IsPlainPath(std::string_view path, int max_part_count);

// The HTTP requests for one model on the hub. Timeouts, broken connections and the statuses 408, 429 and 5xx
// are retried with exponential backoff. A failure that persists throws Error, or InputError if the hub denies
// access.
class HubClient {
 public:
  HubClient(std::string endpoint, std::string token, std::string model_id);

  std::string ResolveCommit(const std::string& revision) const;
  // Makes one attempt with a short timeout, for a caller that has a cached commit. Empty on any failure.
  std::optional<std::string> TryResolveCommit(const std::string& revision) const;
  // Whether a connection can be established. It is not retried.
  bool IsReachable(const std::string& commit) const;

  // Empty if the endpoint has no listing API, as with some mirrors.
  std::optional<HubListing> ListFiles(const std::string& commit) const;
  // Empty only if the hub states that the commit has no such file. Any other 404 is an error.
  std::optional<HubFile> DescribeFile(const std::string& commit, const std::string& path) const;
  // Completes `output`, continuing from its current size.
  void DownloadFile(const std::string& commit, const std::string& path, uint64_t size_bytes,
                    ResumableFile& output) const;

 private:
  std::string GetFileUrl(const std::string& revision, const std::string& path) const;
  HttpResponse RequestHeaders(const std::string& revision, const std::string& path,
                              int timeout_seconds) const;
  [[noreturn]] void ThrowFailure(const HttpResponse& response, const std::string& resource) const;

  std::string endpoint_, token_, model_id_;
};

}  // namespace graft
