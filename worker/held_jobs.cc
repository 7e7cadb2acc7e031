#include "worker/held_jobs.h"

#include <set>

#include "common/clock.h"
#include "common/log.h"
#include "engine/memory_needs.h"
#include "worker/answer.h"

namespace graft {
namespace {

constexpr int kReportedUpdateLimit = 1000;  // Of one job in one heartbeat.

// Unless the job sets checkpoint_every. Saving a whole model takes seconds, and must stay a small part of the
// work.
double CheckpointSeconds(const AdapterSpec& adapter) {
  constexpr double kParametersPerSecond = 100'000;
  return std::clamp(static_cast<double>(adapter.trained_size()) / kParametersPerSecond, 120.0, 900.0);
}

bool SameBase(const v1::Base& a, const v1::Base& b) {
  return a.fingerprint() == b.fingerprint() && a.quantization() == b.quantization();
}

}  // namespace

HeldJobs::HeldJobs(Device& device, uint64_t memory_bytes, int rank, int ranks, Loader& loader,
                   Uploader& uploader)
    : device_(device),
      memory_bytes_(memory_bytes),
      rank_(rank),
      ranks_(ranks),
      loader_(loader),
      uploader_(uploader) {}

void HeldJobs::Follow(const google::protobuf::RepeatedPtrField<v1::Assignment>& assignments, bool sharded) {
  std::set<const HeldJob*> wanted;
  for (const v1::Assignment& assignment : assignments) {
    if (assignment.sharded() != sharded) continue;
    const auto [entry, is_new] =
        jobs_.try_emplace({assignment.attempt().job_id(), assignment.attempt().number()});
    HeldJob& job = entry->second;
    job.assignment = assignment;
    if (job.training != nullptr && assignment.stop()) job.training->StopEarly();
    if (is_new && !assignment.release())
      job.loading = loader_.Load(assignment.attempt(), sharded ? rank_ : 0, sharded ? ranks_ : 1);
    wanted.insert(&job);
  }
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    const bool dropped = entry->second.assignment.sharded() == sharded && !wanted.contains(&entry->second);
    if (dropped) LetGo(entry->second);
    entry = dropped ? jobs_.erase(entry) : std::next(entry);
  }
}

void HeldJobs::Admit() {
  for (auto& [key, job] : jobs_) {
    try {
      if (job.loading.valid() && job.loading.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
        job.loaded = job.loading.get();
      if (job.loaded && TakeUpBase(*job.loaded) && !job.loaded->job.has_query() &&
          TryToStart(job, *job.loaded))
        job.loaded.reset();
    } catch (const DeviceFailure&) {
      throw;
    } catch (const std::exception& error) {
      job.loaded.reset();
      job.failure = error.what();
    }
  }
}

// False while other jobs still use another.
bool HeldJobs::TakeUpBase(const LoadedJob& loaded) {
  const v1::Base& base = loaded.job.base();
  if (trainer_ && SameBase(base, base_)) return true;
  if (answering_ || (trainer_ && !trainer_->empty())) return false;
  trainer_.reset();
  model_.reset();
  LogInfo("rank {}: loading {} as {}", rank_, base.name(), base.quantization());
  model_ =
      std::make_unique<FrozenModel>(device_, loaded.base->spec(), base.quantization(), loaded.base->reader());
  trainer_ = std::make_unique<Trainer>(device_, *model_, memory_bytes_);
  base_ = base;
  base_config_ = loaded.base->files().texts().config;
  return true;
}

std::shared_ptr<FrozenModel> HeldJobs::TeacherModel(const StoredBase& base) {
  std::weak_ptr<FrozenModel>& known = teacher_models_[base.files().base().fingerprint()];
  if (std::shared_ptr<FrozenModel> model = known.lock()) return model;
  LogInfo("rank {}: loading the teacher {}", rank_, base.files().base().name());
  auto model = std::make_shared<FrozenModel>(device_, base.spec(), base_.quantization(), base.reader());
  known = model;
  return model;
}

// The coordinator has booked the room. If it is not there yet, a sharded job that was taken back is still
// leaving.
bool HeldJobs::TryToStart(HeldJob& job, LoadedJob& loaded) {
  if ((answering_ || !trainer_->empty()) && !trainer_->HasRoomFor(loaded.job)) return false;
  if (loaded.teacher_base) {
    trainer_->MakeRoomFor(loaded.job);
    loaded.data.teacher.model = TeacherModel(*loaded.teacher_base);
  }
  job.training = &trainer_->Add(loaded.job, std::move(loaded.data), loaded.start ? &*loaded.start : nullptr,
                                job.assignment.owner());
  job.first_step = job.saved_step = job.training->progress().step();
  job.saved_at = SteadySeconds();
  LogInfo("rank {}: job {} starts at step {}", rank_, loaded.job.id(), job.first_step);
  return true;
}

bool HeldJobs::AnswerQuery(const std::function<void()>& take_turn) {
  const auto ready = std::ranges::find_if(jobs_, [&](const auto& entry) {
    const std::optional<LoadedJob>& loaded = entry.second.loaded;
    return loaded && loaded->job.has_query() && trainer_ && SameBase(loaded->job.base(), base_);
  });
  if (ready == jobs_.end()) return false;
  const auto key = ready->first;  // Other turns may erase the entry.
  const auto still_wanted = [&] { return jobs_.contains(key) && !jobs_.at(key).over; };
  const auto other_work = [&] {
    try {
      take_turn();
    } catch (const std::exception& error) {
      throw DeviceFailure("{}", error.what());  // It is the rank's fault, and not the query's.
    }
    return still_wanted();
  };
  LoadedJob query = std::exchange(ready->second.loaded, std::nullopt).value();
  answering_ = true;
  try {
    const QueryBytes bytes =
        CountQueryBytes(query.job, model_->spec(), device_.compute_type(), device_.row_limits());
    trainer_->SetAside(bytes.all());
    if (auto answer = AnswerInTurns(std::move(query), device_, *model_, bytes.working, other_work)) {
      uploader_.Answer(jobs_.at(key).assignment.attempt(), std::move(*answer));
      LetGo(jobs_.at(key));
    }
  } catch (const DeviceFailure&) {
    throw;
  } catch (const std::exception& error) {
    if (still_wanted()) jobs_.at(key).failure = error.what();
  }
  trainer_->SetAside(0);
  answering_ = false;
  return true;
}

bool HeldJobs::RunPass() { return trainer_ && !trainer_->RunPass().empty(); }

void HeldJobs::Settle(bool sharded) {
  for (HeldJob* job : Live(sharded)) {
    if (!job->Failure().empty()) {
      Commit(*job, v1::CommitHeader::OUTCOME_FAILED);
    } else if (job->training != nullptr && job->training->finished()) {
      Commit(*job, v1::CommitHeader::OUTCOME_SUCCEEDED);
    } else if (job->assignment.release()) {
      Commit(*job, v1::CommitHeader::OUTCOME_RELEASED);
    } else if (SaveIsDue(*job)) {
      Commit(*job, v1::CommitHeader::OUTCOME_SAVED);
    }
  }
}

bool HeldJobs::SaveIsDue(const HeldJob& job) const {
  if (job.training == nullptr || job.training->progress().step() == job.saved_step) return false;
  const int every = job.training->job().spec().train().checkpoint_every();
  if (every > 0) return job.training->progress().step() % every == 0;
  return SteadySeconds() - job.saved_at > CheckpointSeconds(job.training->adapter().spec()) &&
         uploader_.idle();  // One snapshot at a time.
}

void HeldJobs::Commit(HeldJob& job, v1::CommitHeader::Outcome outcome) {
  if (!job.assignment.sharded() || rank_ == 0) {
    v1::CommitHeader header;
    *header.mutable_attempt() = job.assignment.attempt();
    header.set_outcome(outcome);
    header.set_error(job.Failure());
    std::optional<Checkpoint> checkpoint;
    if (job.training != nullptr) {
      *header.mutable_progress() = job.training->progress();
      job.saved_step = header.progress().step();
      job.saved_at = SteadySeconds();
      if (outcome != v1::CommitHeader::OUTCOME_FAILED &&
          (job.saved_step > job.first_step || job.training->finished())) {
        checkpoint.emplace(job.training->Save()).base_config = base_config_;
      }
    }
    uploader_.Commit(std::move(header), std::move(checkpoint));
  }
  if (outcome != v1::CommitHeader::OUTCOME_SAVED) LetGo(job);
}

void HeldJobs::LetGo(HeldJob& job) {
  if (job.training != nullptr) trainer_->Remove(job.assignment.attempt().job_id());
  job = {.assignment = job.assignment, .over = true};
}

std::vector<HeldJob*> HeldJobs::Live(bool sharded) {
  std::vector<HeldJob*> live;
  for (auto& [key, job] : jobs_) {
    if (!job.over && job.assignment.sharded() == sharded) live.push_back(&job);
  }
  return live;
}

std::vector<v1::JobReport> HeldJobs::Reports() const {
  std::vector<v1::JobReport> reports;
  for (const auto& [key, job] : jobs_) {
    if (job.training == nullptr || (job.assignment.sharded() && rank_ != 0)) continue;
    *reports.emplace_back().mutable_attempt() = job.assignment.attempt();
    *reports.back().mutable_progress() = job.training->progress();
    const std::span<const UpdateMetrics> metrics = job.training->metrics();
    const int first = std::max(1, job.assignment.reported_step());
    for (int step = first; step <= std::ssize(metrics) && step < first + kReportedUpdateLimit; ++step)
      *reports.back().add_updates() = metrics[step - 1].AtStep(step);
  }
  return reports;
}

}  // namespace graft
