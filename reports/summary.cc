#include "reports/summary.h"

#include <limits>

#include "common/text.h"
#include "coordinator/core/job_table.h"
#include "proto/json.h"

namespace graft {
namespace {

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Each sweep's jobs, the best first, and then those with no score yet.
Json Leaderboards(const v1::JobList& jobs) {
  std::vector<const v1::JobStatus*> members;
  for (const v1::JobStatus& job : jobs.jobs()) {
    if (job.has_standing()) members.push_back(&job);
  }
  std::ranges::stable_sort(members, {}, [](const v1::JobStatus* job) {
    return std::pair(job->standing().place() == 0, job->standing().place());
  });
  std::map<std::pair<std::string, std::string>, Json> sweeps;
  for (const v1::JobStatus* job : members) {
    const v1::JobRecord& record = job->record();
    const v1::Sweep& sweep = record.job().spec().sweep();
    const v1::Standing& standing = job->standing();
    Json settings = Json::object();
    for (const v1::Sweep::Setting& setting : sweep.settings()) settings[setting.key()] = setting.value();
    Json& entry = sweeps[{sweep.name(), standing.submission()}];
    entry.update({{"name", sweep.name()},
                  {"submission", standing.submission()},
                  {"metric", sweep.metric()},
                  {"size", standing.size()}});
    entry["leaderboard"].push_back({{"place", standing.place() > 0 ? Json(standing.place()) : Json()},
                                    {"id", record.job().id()},
                                    {"name", record.job().spec().name()},
                                    {"state", StateOf(record)},
                                    {"step", record.progress().step()},
                                    {"score", AsJson(record.progress().eval()).value(sweep.metric(), Json())},
                                    {"settings", settings}});
  }
  Json list = Json::array();
  for (auto& [key, sweep] : sweeps) list.push_back(std::move(sweep));
  return list;
}

}  // namespace

std::string StateOf(const v1::JobRecord& record) {
  const bool early = record.state() == v1::JOB_STATE_SUCCEEDED && record.progress().stopped_early();
  return early ? "stopped_early" : StateName(record.state());
}

std::string Remark(const v1::JobStatus& job) {
  const v1::JobRecord& record = job.record();
  if (!job.waiting().empty()) return "waits " + job.waiting();
  if (record.placement().releasing()) return "saving";
  if (record.state() == v1::JOB_STATE_SUCCEEDED) {
    const v1::Evaluation& eval = record.progress().eval();
    std::vector<std::string> notes;
    if (eval.has_accuracy()) notes.push_back(fmt::format("accuracy {:.1f}%", 100 * eval.accuracy()));
    if (eval.has_pearson()) notes.push_back(fmt::format("Pearson {:.3f}", eval.pearson()));
    if (record.job().spec().train().keep_best())
      notes.push_back(fmt::format("kept step {}", record.progress().best_step()));
    return Join(notes);
  }
  if (record.state() != v1::JOB_STATE_RUNNING) return record.error();
  if (record.job().has_query()) return "answering";
  if (record.has_outrun_at()) return "stopping early";
  const double speed = record.progress().steps_per_second();
  if (speed == 0) return "starting";
  const int steps_left = record.job().steps() - record.progress().step();
  return (steps_left == 0 ? "finishing" : Duration(steps_left / speed) + " left") +
         (record.ranks() > 1 ? fmt::format(", on {} ranks", record.ranks()) : "");
}

Json Summary(const v1::JobList& jobs) {
  Json entries = Json::array();
  int64_t tokens = 0;
  double first = std::numeric_limits<double>::infinity();
  double last = 0;
  for (const v1::JobStatus& job : jobs.jobs()) {
    const v1::JobRecord& record = job.record();
    const v1::Progress& progress = record.progress();
    tokens += progress.tokens();
    if (progress.started_at() > 0) first = std::min(first, progress.started_at());
    last = std::max(last, progress.updated_at());
    entries.push_back({{"id", record.job().id()},
                       {"name", record.job().spec().name()},
                       {"user", record.owner()},
                       {"state", StateOf(record)},
                       {"step", progress.step()},
                       {"steps", record.job().steps()},
                       {"ranks", record.ranks()},
                       {"tokens", progress.tokens()},
                       {"supervised_tokens", progress.supervised_tokens()},
                       {"loss", progress.tokens() > 0 ? Json(progress.loss()) : Json()},
                       {"eval", progress.has_eval() ? AsJson(progress.eval()) : Json()},
                       {"best_step", progress.has_best_eval() ? Json(progress.best_step()) : Json()},
                       {"waiting", TextOrNull(job.waiting())},
                       {"error", TextOrNull(record.error())}});
  }
  return {{"tokens", tokens},
          {"train_seconds", std::max(0.0, last - first)},
          {"jobs", entries},
          {"sweeps", Leaderboards(jobs)}};
}

Json Summary(const v1::GroupList& groups) {
  Json entries = Json::array();
  for (const v1::GroupStatus& group : groups.groups()) {
    Json ranks = Json::array();
    for (const v1::RankStatus& rank : group.ranks()) {
      ranks.push_back({{"rank", rank.info().rank()},
                       {"host", rank.info().host()},
                       {"device", rank.info().device()},
                       {"jobs", rank.jobs()},
                       {"booked_bytes", rank.booked_bytes()},
                       {"memory_bytes", rank.info().memory_bytes()},
                       {"tokens_per_second", rank.tokens_per_second()}});
    }
    entries.push_back({{"id", group.info().id()}, {"draining", group.draining()}, {"ranks", ranks}});
  }
  return {{"groups", entries}};
}

}  // namespace graft
