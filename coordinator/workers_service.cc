#include "coordinator/services.h"
#include "coordinator/serving.h"
#include "datasets/shards.h"
#include "datasets/stored_examples.h"
#include "graft/v1/worker.grpc.pb.h"
#include "rpc/connection.h"

namespace graft {
namespace {

[[noreturn]] void RefuseStale(const v1::Attempt& attempt) {
  throw StaleAttempt("attempt {} of job {:.80} is over", attempt.number(), attempt.job_id());
}

class WorkersService final : public v1::Workers::Service {
 public:
  WorkersService(State& state, const Tokens& tokens) : state_(state), tokens_(tokens) {}

  grpc::Status Heartbeat(grpc::ServerContext* context, const v1::HeartbeatRequest* request,
                         v1::HeartbeatReply* reply) override {
    return ForWorker(context, [&] {
      *reply =
          state_.Transact([&](Cluster& cluster, double now) { return cluster.Heartbeat(*request, now); });
    });
  }

  grpc::Status FetchJob(grpc::ServerContext* context, const v1::Attempt* request, v1::Job* reply) override {
    return ForWorker(context, [&] { *reply = Held(*request).job(); });
  }

  grpc::Status FetchStart(grpc::ServerContext* context, const v1::Attempt* request,
                          grpc::ServerWriter<v1::Piece>* writer) override {
    return ForWorker(context, [&] {
      const v1::JobRecord job = Held(*request);
      if (const std::optional<Path> checkpoint = state_.FindIntactCheckpoint(job.job().id())) {
        SendFile(InputFile(*checkpoint), *writer);
      } else if (!job.source_job().empty() || !job.job().source_hash().empty()) {
        SendFile(InputFile(AdapterPath(*request, job.owner(), job.job().source_hash(), job.source_job())),
                 *writer);
      }
    });
  }

  grpc::Status FetchReference(grpc::ServerContext* context, const v1::ReferenceRequest* request,
                              grpc::ServerWriter<v1::Piece>* writer) override {
    return ForWorker(context, [&] {
      const v1::JobRecord job = Held(request->attempt());
      const std::vector<const v1::Reference*> adapters = AdaptersOf(job.job());
      if (request->index() < 0 || request->index() >= std::ssize(adapters))
        throw InputError("the job has no such reference");
      const v1::Reference& reference = *adapters[request->index()];
      if (reference.inherited()) return;
      SendFile(
          InputFile(AdapterPath(request->attempt(), job.owner(), reference.hash(), reference.job().id())),
          *writer);
    });
  }

  grpc::Status FetchFile(grpc::ServerContext* context, const v1::FileRequest* request,
                         grpc::ServerWriter<v1::Piece>* writer) override {
    return ForWorker(context, [&] {
      const v1::JobRecord job = Held(request->attempt());
      const auto& files = job.job().query().files();
      if (!files.contains(request->name())) throw InputError("the job has no such file");
      SendFile(InputFile(state_.artifacts().RequireBlob(job.owner(), files.at(request->name()))), *writer);
    });
  }

  grpc::Status FetchShard(grpc::ServerContext* context, const v1::ShardRequest* request,
                          grpc::ServerWriter<v1::Piece>* writer) override {
    return ForWorker(context, [&] {
      const v1::JobRecord record = Held(request->attempt());
      const v1::Job& job = record.job();
      if (request->ranks() != record.ranks() || request->rank() < 0 || request->rank() >= request->ranks() ||
          request->position() < 0 || request->position() > record.final_position() || request->step() < 0 ||
          request->step() > job.steps()) {
        throw InputError("the job has no such shard");
      }
      const std::string& hash = request->held_out() ? job.eval_examples_hash() : job.examples_hash();
      const InputFile file(state_.artifacts().RequireBlob(record.owner(), hash));
      // RequireBlob may rely on a recent check, and ReadOutline trusts every byte.
      if (HashFile(file.path()) != hash) throw InputError("{} is damaged", file.path().string());
      const v1::Shard outline = ReadOutline(file, request->rank(), request->ranks());
      const std::vector<bool> needed = request->held_out()
                                           ? NeededToEvaluate(outline)
                                           : NeededToTrain(outline, job.spec().train(), request->position(),
                                                           job.steps() - request->step());
      SerializeShard(file, outline, needed, [&](std::string_view bytes) { SendBytes(bytes, *writer); });
    });
  }

  // The file is written, synced and renamed, and only then recorded.
  grpc::Status Commit(grpc::ServerContext* context, grpc::ServerReader<v1::CommitPart>* reader,
                      v1::CommitReply*) override {
    return ForWorker(context, [&] {
      v1::CommitPart part;
      reader->Read(&part);
      const v1::CommitHeader header = part.header();
      const std::string job_id = Held(header.attempt()).job().id();
      const bool has_file = header.checkpoint_bytes() > 0;
      if (header.outcome() == v1::CommitHeader::OUTCOME_SUCCEEDED && !has_file)
        throw InputError("a result needs a checkpoint");
      const std::string name =
          has_file ? fmt::format("{}-{}-{:.8}.h5", job_id, header.progress().step(), RandomId()) : "";
      const std::string hash = has_file ? ReceiveCheckpoint(*reader, header.checkpoint_bytes(), name) : "";
      if (!state_.Transact(
              [&](Cluster& cluster, double now) { return cluster.Commit(header, name, now, hash); }))
        RefuseStale(header.attempt());
    });
  }

 private:
  grpc::Status ForWorker(const grpc::ServerContext* context, const std::function<void()>& handle) const {
    return Serve(tokens_, *context, {kWorkerRole}, [&](const v1::Token&) { handle(); });
  }

  // An uploaded checkpoint, or with no `hash`, a job's result.
  Path AdapterPath(const v1::Attempt& attempt, const std::string& owner, const std::string& hash,
                   const std::string& job_id) {
    if (!hash.empty()) return state_.artifacts().RequireBlob(owner, hash);
    return state_.Transact([&](Cluster& cluster, double) {
      const v1::JobRecord* source = cluster.jobs().Find(job_id);
      if (source == nullptr) RefuseStale(attempt);
      return state_.artifacts().checkpoint_folder() / source->checkpoint();
    });
  }

  v1::JobRecord Held(const v1::Attempt& attempt) {
    return state_.Transact([&](Cluster& cluster, double) {
      const v1::JobRecord* job = cluster.Holding(attempt);
      if (job == nullptr) RefuseStale(attempt);
      return *job;
    });
  }

  // Returns the file's hash.
  std::string ReceiveCheckpoint(grpc::ServerReader<v1::CommitPart>& reader, uint64_t bytes,
                                const std::string& name) const {
    const Path folder = state_.artifacts().checkpoint_folder();
    AtomicFile file(folder);
    Sha256 hash;
    uint64_t received = 0;
    for (v1::CommitPart part; received <= bytes && reader.Read(&part); received += part.data().size()) {
      file.Append(part.data());
      hash.Add(part.data());
    }
    if (received != bytes) throw Error("the upload of {} was cut off", name);
    file.CommitAs(folder / name);
    return hash.Finish();
  }

  State& state_;
  const Tokens& tokens_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkersService(State& state, const Tokens& tokens) {
  return std::make_unique<WorkersService>(state, tokens);
}

}  // namespace graft
