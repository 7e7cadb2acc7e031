#pragma once

#include <string>
#include <vector>

#include "cli/bases.h"
#include "graft/v1/client.grpc.pb.h"
#include "rpc/connection.h"

namespace graft {

v1::Selection Select(const std::vector<std::string>& jobs, bool latest_submission = false);
// By their ids, since a name or "the latest" could come to mean other jobs.
v1::Selection Select(const v1::JobList& jobs);

// A user's calls to a coordinator.
class Client {
 public:
  explicit Client(const ConnectionFile& file)
      : connection_(file), jobs_(connection_.channel()), admin_(connection_.channel()) {}

  const ConnectionFile& file() const { return connection_.file(); }

  // Uploads the files that the coordinator lacks, and queues the jobs.
  v1::Submission Submit(const JobFile& file, Bases& bases, bool keep_going,
                        v1::SubmitRequest::Namesake namesake = v1::SubmitRequest::NAMESAKE_ADD);
  // The steps of that.
  v1::SubmitRequest NewRequest(const StoredBase& base, const std::string& quantization);
  std::string UploadFile(const Path& path, size_t limit_bytes);
  std::string UploadAdapter(const Path& path, const StoredBase& base, const std::string& quantization);
  v1::Submission Submit(const v1::SubmitRequest& request);

  v1::JobList Status(const v1::Selection& selection) { return Call(&v1::Jobs::Stub::Status, selection); }
  v1::JobList Control(const std::vector<std::string>& jobs, v1::ControlRequest::Action action);
  void Download(const std::string& job_id, const std::function<void(std::string_view)>& on_piece,
                bool unfinished = false);
  // The text of summary.json and of report.html, by those names.
  std::map<std::string, std::string> Report(const v1::Selection& selection);

  template <typename Request, typename Reply>
  Reply Call(grpc::Status (v1::Jobs::Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request) {
    return connection_.Call(jobs_, method, request);
  }
  template <typename Request, typename Reply>
  Reply Call(grpc::Status (v1::Admin::Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request) {
    return connection_.Call(admin_, method, request);
  }

 private:
  // `read` is given a function to call with each piece. Returns the hash of what the coordinator has.
  using Pieces = std::function<void(const std::function<void(std::string_view)>&)>;
  std::string Upload(const std::string& hash, const Pieces& read);
  std::string UploadText(const std::string& text);
  void AddFiles(const JobFile& file, Bases& bases, v1::JobRequest& job);

  Connection connection_;
  v1::Jobs::Stub jobs_;
  v1::Admin::Stub admin_;
  std::map<Path, std::string> uploaded_;
};

}  // namespace graft
