#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/trainer.h"
#include "worker/loader.h"
#include "worker/uploader.h"

namespace graft {

// One attempt on one rank. It loads, waits for room, trains, and is over.
struct HeldJob {
  v1::Assignment assignment;
  std::future<LoadedJob> loading;
  std::optional<LoadedJob> loaded;
  TrainingJob* training = nullptr;
  std::string failure;  // From before it could train, or from another rank.
  bool over = false;    // It is remembered for as long as it is assigned, so that it does not start again.
  int first_step = 0;
  int saved_step = 0;
  double saved_at = 0;

  std::string Failure() const {
    return training == nullptr ? failure : training->failure().value_or(failure);
  }
};

// The attempts that a rank holds, with the base and the trainer that they share. Only the training thread
// calls it.
class HeldJobs {
 public:
  HeldJobs(Device& device, uint64_t memory_bytes, int rank, int ranks, Loader& loader, Uploader& uploader);

  // Makes the sharded jobs, or the others, just those among `assignments`.
  void Follow(const google::protobuf::RepeatedPtrField<v1::Assignment>& assignments, bool sharded);
  // Starts the jobs that have loaded. It may take as long as loading a base.
  void Admit();
  // Whether there was anything to train.
  bool RunPass();
  // Answers one query that has loaded, if there is one. Meanwhile it calls `take_turn`, which must keep the
  // rank's other work going.
  bool AnswerQuery(const std::function<void()>& take_turn);
  // Saves the sharded jobs, or the others, if that is due, and lets go of those that have ended or are wanted
  // back.
  void Settle(bool sharded);

  // Those that are not over, in the same order on every rank.
  std::vector<HeldJob*> Live(bool sharded);
  std::vector<v1::JobReport> Reports() const;

 private:
  bool TakeUpBase(const LoadedJob& loaded);
  std::shared_ptr<FrozenModel> TeacherModel(const StoredBase& base);
  bool TryToStart(HeldJob& job, LoadedJob& loaded);
  bool SaveIsDue(const HeldJob& job) const;
  void Commit(HeldJob& job, v1::CommitHeader::Outcome outcome);
  void LetGo(HeldJob& job);

  Device& device_;
  uint64_t memory_bytes_;
  int rank_, ranks_;
  Loader& loader_;
  Uploader& uploader_;

  v1::Base base_;
  std::string base_config_;
  std::unique_ptr<FrozenModel> model_;
  std::map<std::string, std::weak_ptr<FrozenModel>> teacher_models_;  // By fingerprint.
  std::unique_ptr<Trainer> trainer_;
  bool answering_ = false;
  std::map<std::pair<std::string, int>, HeldJob> jobs_;  // By id and attempt.
};

}  // namespace graft
