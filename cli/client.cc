#include "cli/client.h"

#include "cli/adapter_file.h"
#include "common/clock.h"
#include "common/sha256.h"
#include "coordinator/artifacts.h"
#include "coordinator/planner.h"
#include "datasets/data_spec.h"

namespace graft {

v1::Selection Select(const std::vector<std::string>& jobs, bool latest_submission) {
  v1::Selection selection;
  selection.mutable_jobs()->Assign(jobs.begin(), jobs.end());
  selection.set_latest_submission(latest_submission);
  return selection;
}

v1::Selection Select(const v1::JobList& jobs) {
  v1::Selection selection;
  for (const v1::JobStatus& job : jobs.jobs()) selection.add_jobs(job.record().job().id());
  return selection;
}

std::string Client::Upload(const std::string& hash, const Pieces& read) {
  v1::Hashes question;
  question.add_hashes(hash);
  if (Call(&v1::Jobs::Stub::FindMissing, question).hashes().empty()) return hash;
  const v1::Hashes stored = connection_.Send(jobs_, &v1::Jobs::Stub::Upload, [&](const auto& send) {
    v1::Piece piece;
    read([&](std::string_view bytes) {
      piece.set_data(std::string(bytes));
      send(piece);
    });
  });
  if (stored.hashes().empty() || stored.hashes(0) != hash)
    throw Error("a file changed while it was uploaded. Submit again.");
  return hash;
}

std::string Client::UploadText(const std::string& text) {
  return Upload(HashBytes(text), [&](const auto& send) { ForEachPiece(text, send); });
}

std::string Client::UploadFile(const Path& path, size_t limit_bytes) {
  if (uploaded_.contains(path)) return uploaded_[path];
  const InputFile file(path, limit_bytes);
  return uploaded_[path] = Upload(HashFile(path), [&](const auto& send) { file.ForEachPiece(send); });
}

std::string Client::UploadAdapter(const Path& path, const StoredBase& base, const std::string& quantization) {
  if (uploaded_.contains(path)) return uploaded_[path];
  const Checkpoint checkpoint =
      ReadAdapter(path, base, quantization);  // Here, a message can give the user's own path.
  if (!IsPeftFolder(path)) return uploaded_[path] = UploadFile(CheckpointPath(path), kBlobLimitBytes);
  const TemporaryPath converted(std::filesystem::temp_directory_path());
  WriteCheckpoint(checkpoint, converted.path());
  return uploaded_[path] = UploadFile(converted.path(), kBlobLimitBytes);
}

v1::SubmitRequest Client::NewRequest(const StoredBase& base, const std::string& quantization) {
  v1::SubmitRequest request;
  request.set_key(RandomId());
  *request.mutable_base() = base.files().base();
  request.mutable_base()->set_quantization(quantization);
  request.set_config_hash(UploadText(base.files().texts().config));
  request.set_tokenizer_hash(UploadText(base.files().texts().tokenizer));
  request.set_tokenizer_config_hash(UploadText(base.files().texts().tokenizer_config));
  return request;
}

void Client::AddFiles(const JobFile& file, Bases& bases, v1::JobRequest& job) {
  v1::JobSpec& spec = *job.mutable_spec();
  *spec.mutable_data() = file.WithGlobsExpanded(spec.data());
  bases.SettleTeacher(spec);
  for (const std::string& name : FilesOf(spec.data()))
    (*job.mutable_files())[name] = UploadFile(file.Locate(name), kDataFileLimitBytes);
  for (const std::string& source : SourceNames(spec)) {
    if (file.IsAdapterFile(source))
      (*job.mutable_files())[source] =
          UploadAdapter(file.Locate(source), bases.Under(source, spec), file.quantization);
  }
}

v1::Submission Client::Submit(const JobFile& file, Bases& bases, bool keep_going,
                              v1::SubmitRequest::Namesake namesake) {
  v1::SubmitRequest request = NewRequest(bases.own(), file.quantization);
  request.set_keep_going(keep_going);
  request.set_namesake(namesake);
  for (const JobFile::Job& job : file.jobs) {
    v1::JobRequest& entry = *request.add_jobs();
    *entry.mutable_spec() = job.spec;
    entry.set_origin(job.origin);
    try {
      AddFiles(file, bases, entry);
    } catch (const InputError& error) {
      entry.set_fault(error.what());
    }
  }
  for (const auto& [name, base] : bases.teachers()) {
    v1::BaseDescription& described = (*request.mutable_teacher_bases())[name];
    *described.mutable_base() = base.files().base();
    described.set_config_hash(UploadText(base.files().texts().config));
    described.set_tokenizer_hash(UploadText(base.files().texts().tokenizer));
  }
  return Submit(request);
}

v1::Submission Client::Submit(const v1::SubmitRequest& request) {
  // The key makes it safe to ask again when the answer was lost.
  for (int tries_left = 20;; --tries_left) {
    try {
      return connection_.Call(jobs_, &v1::Jobs::Stub::Submit, request, 0);
    } catch (const Unavailable&) {
      if (tries_left == 0) throw;
      Sleep(0.5);
    }
  }
}

v1::JobList Client::Control(const std::vector<std::string>& jobs, v1::ControlRequest::Action action) {
  v1::ControlRequest request;
  *request.mutable_selection() = Select(jobs);
  request.set_action(action);
  return Call(&v1::Jobs::Stub::Control, request);
}

void Client::Download(const std::string& job_id, const std::function<void(std::string_view)>& on_piece,
                      bool unfinished) {
  v1::Selection selection = Select({job_id});
  selection.set_unfinished(unfinished);
  connection_.Receive(jobs_, &v1::Jobs::Stub::Download, selection,
                      [&](const v1::Piece& piece) { on_piece(piece.data()); });
}

std::map<std::string, std::string> Client::Report(const v1::Selection& selection) {
  std::map<std::string, std::string> files;
  std::string path;
  connection_.Receive(jobs_, &v1::Jobs::Stub::Report, selection, [&](const v1::Piece& piece) {
    if (!piece.path().empty()) path = piece.path();
    files[path] += piece.data();
  });
  return files;
}

}  // namespace graft
