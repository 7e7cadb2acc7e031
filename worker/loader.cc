#include "worker/loader.h"

#include "common/clock.h"

namespace graft {

Loader::Loader(const ConnectionFile& file, BasePolicy policy, Activity& activity)
    : connection_(file),
      stub_(connection_.channel()),
      policy_(std::move(policy)),
      open_bases_(policy_.only),
      activity_(activity) {}

std::future<LoadedJob> Loader::Load(const v1::Attempt& attempt, int rank, int ranks) {
  std::promise<LoadedJob> promise;
  std::future<LoadedJob> loaded = promise.get_future();
  background_.Post([=, this, promise = std::move(promise)](const std::stop_token& stop) mutable {
    while (!stop.stop_requested()) {
      try {
        promise.set_value(Fetch(attempt, rank, ranks));
        return;
      } catch (const Unavailable&) {
        Sleep(0.25);
      } catch (...) {
        promise.set_exception(std::current_exception());
        return;
      }
    }
  });
  return loaded;
}

std::shared_ptr<const Spool> Loader::FetchFile(const auto& call, const auto& request) {
  std::shared_ptr<const Spool> spool;
  std::optional<AtomicFile> file;
  connection_.Receive(stub_, call, request, [&](const v1::Piece& piece) {
    ++activity_;
    try {
      if (!spool) spool = std::make_shared<const Spool>();
      (file ? *file : file.emplace(spool->folder())).Append(piece.data());
    } catch (const Error& error) {
      throw Unavailable("{}", error.what());  // A full disk here is no fault of the job's.
    }
  });
  if (file) file->CommitAs(spool->file());
  return spool;
}

std::optional<Checkpoint> Loader::FetchCheckpoint(const auto& call, const auto& request) {
  const std::shared_ptr<const Spool> spool = FetchFile(call, request);
  return spool ? std::optional(ReadCheckpoint(spool->file())) : std::nullopt;
}

void Loader::FetchAdapters(const v1::Attempt& attempt, LoadedJob& loaded) {
  loaded.start = FetchCheckpoint(&v1::Workers::Stub::FetchStart, attempt);
  const auto fetch = [&](int index) {
    v1::ReferenceRequest wanted;
    *wanted.mutable_attempt() = attempt;
    wanted.set_index(index);
    return FetchCheckpoint(&v1::Workers::Stub::FetchReference, wanted);
  };
  const bool resumes = loaded.start && loaded.start->job.id() == loaded.job.id();
  for (int i = 0; !resumes && i < loaded.job.references_size(); ++i)
    loaded.data.references.push_back(fetch(i));
  if (loaded.job.teacher().has_adapter()) loaded.data.teacher.adapter = fetch(loaded.job.references_size());
}

void Loader::FetchQueryFiles(const v1::Attempt& attempt, LoadedJob& loaded) {
  v1::FileRequest wanted;
  *wanted.mutable_attempt() = attempt;
  for (const auto& [name, hash] : loaded.job.query().files()) {
    wanted.set_name(name);
    loaded.files[name] = FetchFile(&v1::Workers::Stub::FetchFile, wanted);
    if (!loaded.files[name]) throw InputError("{} is empty", name);
  }
}

LoadedJob Loader::Fetch(const v1::Attempt& attempt, int rank, int ranks) {
  LoadedJob loaded{.job = connection_.Call(stub_, &v1::Workers::Stub::FetchJob, attempt)};
  loaded.base = OpenBase(loaded.job.base());
  if (loaded.job.teacher().has_base()) {
    loaded.teacher_base = OpenBase(loaded.job.teacher().base());
    // Shapes come from it, so the client's word is not enough.
    loaded.job.mutable_teacher()->set_config(loaded.teacher_base->files().texts().config);
  }
  FetchAdapters(attempt, loaded);
  if (loaded.job.has_query()) {
    FetchQueryFiles(attempt, loaded);
    return loaded;
  }

  v1::ShardRequest request;
  *request.mutable_attempt() = attempt;
  request.set_rank(rank);
  request.set_ranks(ranks);
  if (loaded.start && GoesOnFrom(loaded.job, *loaded.start)) {
    request.set_step(loaded.start->progress.step());
    request.set_position(loaded.start->progress.position());
  }
  loaded.data.train = FetchShard(request);
  request.set_held_out(true);
  if (!loaded.job.eval_examples_hash().empty()) loaded.data.eval = FetchShard(request);
  return loaded;
}

v1::Shard Loader::FetchShard(const v1::ShardRequest& request) {
  std::string bytes;
  connection_.Receive(stub_, &v1::Workers::Stub::FetchShard, request, [&](const v1::Piece& piece) {
    ++activity_;
    bytes += piece.data();
  });
  v1::Shard shard;
  if (!shard.ParseFromString(bytes)) throw Error("the job's examples arrived damaged");
  return shard;
}

std::shared_ptr<const StoredBase> Loader::OpenBase(const v1::Base& base) {
  for (const std::shared_ptr<const StoredBase>& open : open_bases_) {
    if (open->files().base().fingerprint() == base.fingerprint()) return open;
  }
  // The name is the user's. It must not lead to a folder that the operator did not offer, by a link or
  // otherwise.
  const std::string name = BaseFiles::PinnedName(base);
  const auto offered = [&](const Path& folder) {
    return IsInside(std::filesystem::weakly_canonical(name), folder);
  };
  const bool from_hub = !base.revision().empty() && HubModel::IsId(name) && !std::filesystem::exists(name);
  if (!policy_.only.empty() || (!from_hub && !std::ranges::any_of(policy_.folders, offered))) {
    throw InputError("this worker may not load the base {}", name);
  }
  // A download or a hash of many gigabytes is slow, and not a hang.
  const std::jthread pulse([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); Sleep(0.02)) ++activity_;
  });
  if (open_bases_.size() > 1) open_bases_.erase(open_bases_.begin());  // A student's and a teacher's stay.
  return open_bases_.emplace_back(
      std::make_shared<const StoredBase>(At("the job", [&] { return StoredBase::Matching(base); })));
}

}  // namespace graft
