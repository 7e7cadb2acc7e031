#include "coordinator/monitoring.h"

#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace graft {

std::string PrometheusText(const Desk::Census& census, const v1::GroupList& groups) {
  prometheus::Registry registry;
  const auto set = [&](const char* name, const char* help, const prometheus::Labels& labels, auto value) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(
        static_cast<double>(value));
  };
  for (int number = 1; number < v1::JobState_ARRAYSIZE; ++number) {
    const auto state = static_cast<v1::JobState>(number);
    set("graft_jobs", "Jobs in each state.", {{"state", StateName(state)}},
        census.counts.contains(state) ? census.counts.at(state) : 0);
  }
  for (const v1::JobRecord& job : census.running) {
    const prometheus::Labels labels = {
        {"id", job.job().id()}, {"name", job.job().spec().name()}, {"user", job.owner()}};
    const v1::Progress& progress = job.progress();
    set("graft_job_step", "Updates made.", labels, progress.step());
    set("graft_job_steps", "Updates planned.", labels, job.job().steps());
    set("graft_job_tokens_per_second", "Recent speed.", labels, progress.tokens_per_second());
    if (progress.tokens() > 0) set("graft_job_loss", "The last update's loss.", labels, progress.loss());
    if (progress.has_eval())
      set("graft_job_eval_loss", "The last held-out loss.", labels, progress.eval().loss());
  }
  set("graft_worker_groups", "Worker groups that hold a lease.", {}, groups.groups_size());
  for (const v1::GroupStatus& group : groups.groups()) {
    for (const v1::RankStatus& rank : group.ranks()) {
      const prometheus::Labels labels = {{"group", group.info().id()},
                                         {"rank", std::to_string(rank.info().rank())},
                                         {"host", rank.info().host()}};
      set("graft_rank_jobs", "Jobs on the rank.", labels, rank.jobs());
      set("graft_rank_memory_bytes", "The memory that the rank may use.", labels, rank.info().memory_bytes());
      set("graft_rank_booked_bytes", "The memory that its jobs need.", labels, rank.booked_bytes());
      set("graft_rank_tokens_per_second", "Recent speed.", labels, rank.tokens_per_second());
    }
  }
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace graft
