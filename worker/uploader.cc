#include "worker/uploader.h"

#include "common/clock.h"
#include "common/log.h"
#include "worker/spool.h"

namespace graft {

Uploader::Uploader(const ConnectionFile& file, Activity& activity)
    : connection_(file), stub_(connection_.channel()), activity_(activity) {}

void Uploader::Commit(v1::CommitHeader header, std::optional<Checkpoint> checkpoint) {
  const std::string key = checkpoint ? header.attempt().SerializeAsString() : "";
  background_.Post(
      [this, outcome = std::move(header),
       snapshot = std::move(checkpoint)](const std::stop_token& stop) mutable {
        if (snapshot && !snapshot->IsFinite()) {
          outcome.set_outcome(v1::CommitHeader::OUTCOME_FAILED);
          outcome.set_error(
              fmt::format("diverged at step {}: the weights are not finite. Lower train.learning_rate.",
                          snapshot->progress.step()));
          snapshot.reset();
        }
        const std::function write = [&](const Path& path) {
          WriteCheckpoint(*snapshot, path);
          snapshot.reset();
        };
        Persevere(outcome, snapshot ? write : nullptr, stop);
      },
      key);
}

void Uploader::Answer(const v1::Attempt& attempt, std::string answer) {
  v1::CommitHeader header;
  *header.mutable_attempt() = attempt;
  header.set_outcome(v1::CommitHeader::OUTCOME_SUCCEEDED);
  header.mutable_progress()->set_step(1);
  background_.Post([this, header, text = std::move(answer)](const std::stop_token& stop) {
    Persevere(header, [&](const Path& path) { WriteFile(path, text); }, stop);
  });
}

void Uploader::Persevere(const v1::CommitHeader& header, const std::function<void(const Path&)>& write,
                         const std::stop_token& stop) {
  std::optional<InputFile> file;  // Open but unlinked, so that even a kill leaves nothing behind.
  for (int failures = 0; !stop.stop_requested(); ++failures) {
    ++activity_;
    try {
      if (write && !file) {
        const Spool spool;
        write(spool.file());
        file.emplace(spool.file());
      }
      Send(header, file ? &*file : nullptr);
      return;
    } catch (const StaleAttempt&) {
      return;
    } catch (const std::exception& error) {
      if (failures == 0)
        LogWarning("cannot save job {}: {}. Trying on.", header.attempt().job_id(), error.what());
      Sleep(std::min(0.25 * (failures + 1), 2.0));
    }
  }
}

void Uploader::Send(const v1::CommitHeader& header, const InputFile* file) {
  connection_.Send(stub_, &v1::Workers::Stub::Commit, [&](const auto& send) {
    v1::CommitPart part;
    *part.mutable_header() = header;
    part.mutable_header()->set_checkpoint_bytes(file == nullptr ? 0 : file->size());
    send(part);
    part.clear_header();
    if (file == nullptr) return;
    file->ForEachPiece([&](std::string piece) {
      part.set_data(std::move(piece));
      send(part);
      ++activity_;
    });
  });
}

}  // namespace graft
