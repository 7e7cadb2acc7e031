#include "common/error.h"
#include "coordinator/intake.h"
#include "coordinator/services.h"
#include "coordinator/serving.h"
#include "graft/v1/client.grpc.pb.h"
#include "reports/merged_summary.h"
#include "reports/page.h"
#include "reports/result_files.h"

namespace graft {
namespace {

v1::SubmitRequest StartOfRequest(const ParsedJobs& parsed) {
  v1::SubmitRequest request;
  request.mutable_base()->set_name(parsed.base);
  request.mutable_base()->set_quantization(parsed.quantization);
  for (const ParsedJobs::Job& job : parsed.jobs) {
    v1::JobRequest& entry = *request.add_jobs();
    *entry.mutable_spec() = job.spec;
    entry.set_origin(job.origin);
    for (const std::string& name : SourceNames(job.spec)) entry.add_adapters(name);
  }
  return request;
}

class JobsService final : public v1::Jobs::Service {
 public:
  JobsService(State& state, Desk& desk, const Tokens& tokens)
      : state_(state), desk_(desk), tokens_(tokens), intake_(state) {}

  grpc::Status FindMissing(grpc::ServerContext* context, const v1::Hashes* request,
                           v1::Hashes* reply) override {
    return ForUser(context, [&](const v1::Token& caller) {
      for (const std::string& hash : request->hashes()) {
        if (!state_.artifacts().Touch(caller.user(), hash)) reply->add_hashes(hash);
      }
    });
  }

  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::Piece>* reader,
                      v1::Hashes* reply) override {
    return ForUser(context, [&](const v1::Token& caller) {
      Artifacts::BlobWriter blob(state_.artifacts(), caller.user());
      for (v1::Piece piece; reader->Read(&piece);) blob.Append(piece.data());
      reply->add_hashes(blob.Commit());  // A cut-off upload has another hash, so nothing will ask for it.
    });
  }

  grpc::Status Submit(grpc::ServerContext* context, const v1::SubmitRequest* request,
                      v1::Submission* reply) override {
    return ForUser(context,
                   [&](const v1::Token& caller) { *reply = intake_.Submit(caller.user(), *request); });
  }

  grpc::Status Parse(grpc::ServerContext* context, const v1::JobFileText* request,
                     v1::SubmitRequest* reply) override {
    return ForUser(context, [&](const v1::Token&) {
      *reply = StartOfRequest(ParsedJobs(request->text(), fmt::format("{:.200}", request->name())));
    });
  }

  grpc::Status Status(grpc::ServerContext* context, const v1::Selection* request,
                      v1::JobList* reply) override {
    return ForUser(context, [&](const v1::Token& caller) { *reply = desk_.Status(caller, *request); });
  }

  grpc::Status Control(grpc::ServerContext* context, const v1::ControlRequest* request,
                       v1::JobList* reply) override {
    return ForUser(context, [&](const v1::Token& caller) { *reply = desk_.Control(caller, *request); });
  }

  grpc::Status Curves(grpc::ServerContext* context, const v1::CurveRequest* request,
                      v1::CurveList* reply) override {
    return ForUser(context, [&](const v1::Token& caller) { *reply = desk_.Curves(caller, *request); });
  }

  grpc::Status Download(grpc::ServerContext* context, const v1::Selection* request,
                        grpc::ServerWriter<v1::Piece>* writer) override {
    return ForUser(context, [&](const v1::Token& caller) {
      SendFile(InputFile(desk_.Result(caller, *request)), *writer);
    });
  }

  grpc::Status Collect(grpc::ServerContext* context, const v1::Selection* request,
                       grpc::ServerWriter<v1::Piece>* writer) override {
    return ForUser(context, [&](const v1::Token& caller) {
      const InputFile adapter(desk_.Result(caller, *request));
      const TemporaryPath folder(state_.artifacts().checkpoint_folder());
      WriteResultFiles(ReadCheckpoint(adapter.path()), folder.path());
      BeginFile("adapter.h5", *writer);
      SendFile(adapter, *writer);
      SendDirectory(folder.path(), *writer);
    });
  }

  grpc::Status Report(grpc::ServerContext* context, const v1::Selection* request,
                      grpc::ServerWriter<v1::Piece>* writer) override {
    return ForUser(context, [&](const v1::Token& caller) {
      const MergedSummary summary(request->earlier_summary(), desk_.Status(caller, *request));
      const v1::JobList jobs = desk_.FindJobs(caller, summary.ListJobIds());
      v1::CurveRequest curves;
      for (const v1::JobStatus& job : jobs.jobs())
        curves.mutable_selection()->add_jobs(job.record().job().id());
      curves.set_points(ReportPoints(jobs.jobs_size()));
      BeginFile(kSummaryFile, *writer);
      SendBytes(Dump(summary.ToJson(jobs), 2) + "\n", *writer);
      BeginFile(kReportFile, *writer);
      SendBytes(ReportPage(jobs, desk_.Curves(caller, curves)), *writer);
    });
  }

  grpc::Status ListWorkers(grpc::ServerContext* context, const v1::Nothing*, v1::GroupList* reply) override {
    return ForUser(context, [&](const v1::Token&) { *reply = desk_.Workers(); });
  }

 private:
  grpc::Status ForUser(const grpc::ServerContext* context,
                       const std::function<void(const v1::Token&)>& handle) const {
    return Serve(tokens_, *context, {kUserRole, kAdminRole}, handle);
  }

  State& state_;
  Desk& desk_;
  const Tokens& tokens_;
  Intake intake_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobsService(State& state, Desk& desk, const Tokens& tokens) {
  return std::make_unique<JobsService>(state, desk, tokens);
}

}  // namespace graft
