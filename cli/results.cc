#include "cli/results.h"

#include <algorithm>
#include <array>

#include "checkpoints/base_files.h"
#include "cli/staging_directory.h"
#include "common/log.h"
#include "common/sha256.h"
#include "common/signals.h"
#include "common/text.h"
#include "coordinator/planner.h"
#include "reports/merged_summary.h"
#include "reports/page.h"
#include "reports/result_files.h"

namespace graft {
namespace {

constexpr const char* kReplacedDirectory = ".replaced";
constexpr const char* kFallbackSummaryFile = "graft-summary.json";

// Whether `existing` has every file of `fresh`, with the same content.
bool ContainsSameFiles(const Path& existing, const Path& fresh) {
  return std::ranges::all_of(std::filesystem::recursive_directory_iterator(fresh), [&](const auto& entry) {
    const Path counterpart = existing / entry.path().lexically_relative(fresh);
    return entry.is_directory() ||
           (is_regular_file(counterpart) && HashFile(counterpart) == HashFile(entry.path()));
  });
}

// An export of the earlier job must not pass for the new job's, so it is not carried over.
void CopyUserFiles(const Path& existing, const Path& fresh) {
  using Copy = std::filesystem::copy_options;
  for (const auto& entry : std::filesystem::directory_iterator(existing)) {
    const Path name = entry.path().filename();
    const bool is_export = name == "peft" || name == "adapters";
    if (is_export && !exists(fresh / name)) continue;
    const bool has_no_template = is_export && !exists(fresh / name / kChatTemplateFile);
    copy(entry.path(), fresh / name, Copy::recursive | Copy::skip_existing | Copy::copy_symlinks);
    if (has_no_template) remove(fresh / name / kChatTemplateFile);
  }
}

Path ChooseReplacedPath(const Path& result) {
  for (int number = 1;; ++number) {
    Path path =
        result.parent_path() / kReplacedDirectory / fmt::format("{}-{}", result.filename().string(), number);
    if (!exists(path)) return path;
  }
}

// Whether the path is free, or has a summary that graft wrote.
bool IsSummaryOrMissing(const Path& path) {
  if (!exists(path)) return true;
  if (!is_regular_file(path)) return false;
  try {
    const Json summary = ParseJson(ReadFile(path), kSummaryFile);
    const auto has_key = [&](const char* key) { return summary.contains(key); };
    return summary.size() == 4 &&
           std::ranges::all_of(std::array{"jobs", "sweeps", "tokens", "train_seconds"}, has_key);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void ResultFolder::CheckPlaceFor(const std::string& job_name) const {
  CheckJobName(job_name);
  const Path place = folder_ / job_name;
  if (is_symlink(place) ||
      (exists(place) && !exists(place / "adapter.h5") && !(is_directory(place) && is_empty(place)))) {
    throw InputError("{} is in the way of job \"{}\", and is not a result. Move it, or use another --out.",
                     place.string(), job_name);
  }
}

bool ResultFolder::IsCollectable(const v1::JobRecord& job) const {
  return job.state() == v1::JOB_STATE_SUCCEEDED || (options_.unfinished && !job.checkpoint().empty());
}

void ResultFolder::DownloadResult(const v1::JobRecord& job, const Path& directory) {
  const int initial_signal_count = StopSignalCount();
  const auto throw_if_interrupted = [&] {
    if (StopSignalCount() > initial_signal_count) throw Error("interrupted");
  };
  AtomicFile file(directory);
  const auto append_piece = [&](std::string_view piece) {
    throw_if_interrupted();
    file.Append(piece);
  };
  client_.Download(job.job().id(), append_piece, options_.unfinished);
  file.CommitAs(directory / "adapter.h5");
  WriteResultFiles(ReadCheckpoint(directory / "adapter.h5"), directory);
  throw_if_interrupted();
}

void ResultFolder::Collect(const v1::JobRecord& job) {
  if (job.job().has_query() || collected_.contains(job.job().id())) return;
  const StagingDirectory staging(folder_);
  CheckPlaceFor(job.job().spec().name());
  const Path result = folder_ / job.job().spec().name();
  TemporaryPath fresh(staging.path());
  DownloadResult(job, fresh.path());
  collected_.insert(job.job().id());
  if (exists(result / "adapter.h5")) {
    if (ContainsSameFiles(result, fresh.path())) return;
    CopyUserFiles(result, fresh.path());
    if (!options_.overwrite) {
      const Path replaced = ChooseReplacedPath(result);
      create_directories(replaced.parent_path());
      rename(result, replaced);
      LogWarning("moved the earlier {} to {}", result.string(), replaced.string());
    }
  }
  fresh.MoveTo(result);
}

void ResultFolder::WriteSummaryAndReport(const v1::JobList& jobs) {
  const StagingDirectory staging(folder_);
  Path summary = folder_ / kSummaryFile;
  if (!IsSummaryOrMissing(summary)) {
    LogWarning("{} is not graft's, so the summary is in {}", summary.string(), kFallbackSummaryFile);
    summary = folder_ / kFallbackSummaryFile;
  }
  v1::Selection selection = Select(jobs);
  if (exists(summary)) selection.set_earlier_summary(ReadFile(summary));
  const std::map<std::string, std::string> files = client_.Report(selection);
  const bool has_changed = files.at(kSummaryFile) != selection.earlier_summary();

  // The summary comes last, so that a rerun after an interruption still sees the change.
  const Path report = folder_ / kReportFile;
  if (exists(report) && (!is_regular_file(report) || !ReadFile(report).starts_with(kPageStart))) {
    LogWarning("{} is not graft's, so it is left as it is", report.string());
  } else if (has_changed || !exists(report)) {
    staging.WriteFile(report, files.at(kReportFile));
  }
  if (has_changed) staging.WriteFile(summary, files.at(kSummaryFile));
}

void ResultFolder::CollectAll(const v1::JobList& jobs) {
  std::set<std::string> names;
  for (const v1::JobStatus& job : jobs.jobs()) {
    const std::string& name = job.record().job().spec().name();
    if (IsCollectable(job.record()) && !names.insert(Lower(name)).second) {
      throw InputError("two of these jobs are named \"{}\". Collect them into different folders.", name);
    }
  }
  const int initial_signal_count = StopSignalCount();
  v1::JobList summarized;
  std::vector<std::string> errors;
  for (const v1::JobStatus& job : jobs.jobs()) {
    if (StopSignalCount() > initial_signal_count) throw Error("interrupted");
    try {
      if (IsCollectable(job.record())) Collect(job.record());
      *summarized.add_jobs() = job;
    } catch (const InputError& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!summarized.jobs().empty()) WriteSummaryAndReport(summarized);
  if (!errors.empty()) throw InputError("{}", Join(errors));
}

}  // namespace graft
