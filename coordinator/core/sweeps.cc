#include "coordinator/core/sweeps.h"

#include <algorithm>
#include <cmath>

#include "coordinator/core/job_table.h"

namespace graft {
namespace {

// Lower is better.
double CostOf(const v1::Evaluation& eval, const v1::JobRecord& job) {
  const std::string& metric = job.job().spec().sweep().metric();
  const double cost = metric == "accuracy"  ? -eval.accuracy()
                      : metric == "f1"      ? -eval.f1()
                      : metric == "pearson" ? -eval.pearson()
                                            : eval.loss();
  return std::isnan(cost) ? INFINITY : cost;
}

}  // namespace

std::vector<const v1::JobRecord*> Ranked(const std::vector<v1::JobRecord*>& members) {
  std::vector<const v1::JobRecord*> ranked;
  std::ranges::copy_if(members, std::back_inserter(ranked), [](const v1::JobRecord* job) {
    return CanStillSucceed(*job) && job->progress().has_eval();
  });
  std::ranges::stable_sort(ranked, {},
                           [](const v1::JobRecord* job) { return CostOf(job->progress().eval(), *job); });
  return ranked;
}

std::vector<v1::JobRecord*> MarkOutrun(const std::vector<v1::JobRecord*>& members) {
  const v1::Sweep::Halving& halving = members[0]->job().spec().sweep().early_stopping();
  auto left = std::ranges::count_if(
      members, [](const v1::JobRecord* job) { return CanStillSucceed(*job) && !job->has_outrun_at(); });
  std::vector<v1::JobRecord*> outrun;
  for (int rung = 0; rung < halving.rungs(); ++rung) {
    std::vector<double> costs;
    size_t coming = 0;
    for (const v1::JobRecord* job : members) {
      const int reached = job->progress().rung_evals_size();
      // One that was stopped below this rung may have run on to it, and takes no place.
      if (!CanStillSucceed(*job) || (job->has_outrun_at() && job->outrun_at() < rung)) continue;
      if (reached > rung) costs.push_back(CostOf(job->progress().rung_evals(rung), *job));
      if (reached <= rung && job->state() == v1::JOB_STATE_RUNNING) ++coming;
    }
    const size_t places = (costs.size() + coming + halving.factor() - 1) / halving.factor();
    if (costs.size() <= places) continue;
    std::ranges::sort(costs);
    for (v1::JobRecord* job : members) {
      if (HasEnded(*job) || job->has_outrun_at() || job->progress().rung_evals_size() != rung + 1 ||
          left == 1)
        continue;
      if (CostOf(job->progress().rung_evals(rung), *job) <= costs[places - 1]) continue;
      job->set_outrun_at(rung);
      outrun.push_back(job);
      --left;
    }
  }
  return outrun;
}

}  // namespace graft
