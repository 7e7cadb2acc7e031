#pragma once

#include <optional>

#include "checkpoints/checkpoint.h"
#include "graft/v1/worker.grpc.pb.h"
#include "rpc/connection.h"
#include "worker/activity.h"
#include "worker/background.h"

namespace graft {

// Writes checkpoints and commits them, on its own thread and connection. It keeps trying through a full disk
// or an absent coordinator, until the commit is accepted or its attempt is over.
class Uploader {
 public:
  Uploader(const ConnectionFile& file, Activity& activity);

  // Of an attempt's checkpoints only the newest waits. One that is not finite fails the job instead.
  void Commit(v1::CommitHeader header, std::optional<Checkpoint> checkpoint);
  // A query's result.
  void Answer(const v1::Attempt& attempt, std::string answer);
  bool idle() const { return background_.idle(); }

 private:
  // `write` makes the file to commit, if there is one.
  void Persevere(const v1::CommitHeader& header, const std::function<void(const Path&)>& write,
                 const std::stop_token& stop);
  void Send(const v1::CommitHeader& header, const InputFile* file);

  Connection connection_;
  v1::Workers::Stub stub_;
  Activity& activity_;
  Background background_;
};

}  // namespace graft
