#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/summary.h"
#include "common/clock.h"
#include "coordinator/core/job_table.h"

namespace graft {
namespace {

constexpr double kPollSeconds = 0.2;
constexpr double kPlainLineSeconds = 10;
constexpr double kQuietSeconds = 3;  // A job that starts this soon has no wait worth a line.
constexpr double kOutageSeconds = 300;
constexpr double kSparklineSeconds = 1;

std::string Sparkline(const v1::Curve& curve) {
  constexpr std::array<const char*, 8> kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (curve.updates().empty()) return "";
  const auto [low, high] = std::ranges::minmax(curve.updates(), {}, &v1::Update::loss);
  std::string line;
  for (const v1::Update& update : curve.updates()) {
    const double height = (update.loss() - low.loss()) / (high.loss() - low.loss());
    line += kBars.at(height > 0 ? std::lround(height * (kBars.size() - 1)) : 0);
  }
  return line;
}

class ProgressDisplay {
 public:
  ProgressDisplay(Client& client, FILE* stream) : client_(client), stream_(stream) {}
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { Draw({}); }

  void Show(const v1::JobList& jobs) {
    winsize size{};
    if (ioctl(fileno(stream_), TIOCGWINSZ, &size) != 0 || size.ws_row < 4) {
      Log(jobs, AlignColumns(JobRows(jobs)));
    } else {
      ShowTable(jobs, size);
    }
    std::fflush(stream_);
  }

 private:
  void ShowTable(v1::JobList jobs, const winsize& size) {
    constexpr int kLossColumn = 4;
    const int hidden = jobs.jobs_size() + 1 < size.ws_row ? 0 : jobs.jobs_size() - (size.ws_row - 3);
    if (hidden > 0) {  // What has scrolled away cannot be redrawn.
      std::stable_partition(
          jobs.mutable_jobs()->pointer_begin(), jobs.mutable_jobs()->pointer_end(),
          [](const v1::JobStatus* job) { return job->record().state() == v1::JOB_STATE_RUNNING; });
      jobs.mutable_jobs()->DeleteSubrange(jobs.jobs_size() - hidden, hidden);
    }
    UpdateSparklines(jobs);
    std::vector<TableRow> rows = JobRows(jobs);
    for (TableRow& row : rows) {
      row.insert(row.begin() + kLossColumn + 1, sparklines_[row[0]]);
      row.erase(row.begin());  // The id gives way, so that the time left fits.
    }
    std::vector<std::string> lines = AlignColumns(rows);
    if (hidden > 0) lines.push_back(fmt::format("and {} more", hidden));
    for (std::string& line : lines) line = fmt::format("{:.{}}", line, size.ws_col - 1);
    Draw(lines);
  }

  void UpdateSparklines(const v1::JobList& jobs) {
    if (SteadySeconds() - sparked_at_ < kSparklineSeconds) return;
    sparked_at_ = SteadySeconds();
    v1::CurveRequest request;
    *request.mutable_selection() = Select(jobs);
    request.set_points(12);
    const v1::CurveList curves = client_.Call(&v1::Jobs::Stub::Curves, request);
    for (const v1::Curve& curve : curves.curves()) sparklines_[curve.job_id()] = Sparkline(curve);
  }

  void Draw(const std::vector<std::string>& lines) {
    std::string text = drawn_ > 0 ? fmt::format("\x1b[{}F\x1b[J", drawn_) : "";
    for (const std::string& line : lines) text += line + "\n";
    std::fputs(text.c_str(), stream_);
    drawn_ = lines.size();
  }

  // A job's line is written when its state changes and after its first update, and now and then while it
  // runs.
  void Log(const v1::JobList& jobs, const std::vector<std::string>& lines) {
    const bool due = SteadySeconds() - logged_at_ > kPlainLineSeconds;
    if (due) logged_at_ = SteadySeconds();
    for (int i = 0; i < jobs.jobs_size(); ++i) {
      const v1::JobRecord& record = jobs.jobs(i).record();
      if (record.progress().tokens() == 0 && !HasEnded(record) && SteadySeconds() - shown_at_ < kQuietSeconds)
        continue;
      const std::string phase = fmt::format("{} {} {}", StateName(record.state()),
                                            record.progress().tokens() > 0, jobs.jobs(i).waiting());
      const bool changed = std::exchange(phases_[record.job().id()], phase) != phase;
      if (!changed && (!due || record.state() != v1::JOB_STATE_RUNNING)) continue;
      if (!std::exchange(has_header_, true)) std::fputs((lines[0] + "\n").c_str(), stream_);
      std::fputs((lines[i + 1] + "\n").c_str(), stream_);
    }
  }

  Client& client_;
  FILE* stream_;
  size_t drawn_ = 0;
  double sparked_at_ = 0;
  double shown_at_ = SteadySeconds();
  double logged_at_ = shown_at_;
  bool has_header_ = false;
  std::map<std::string, std::string> phases_, sparklines_;
};

}  // namespace

bool AllEnded(const v1::JobList& jobs) {
  return std::ranges::all_of(jobs.jobs(), [](const v1::JobStatus& job) { return HasEnded(job.record()); });
}

v1::JobList FollowJobs(Client& client, const v1::Selection& selection,
                       const std::function<bool(const v1::JobList&)>& keep_waiting, FILE* stream) {
  v1::JobList jobs = client.Status(selection);
  const v1::Selection same = Select(jobs);
  ProgressDisplay display(client, stream);
  const double started_at = SteadySeconds();
  for (double heard_at = started_at; !AllEnded(jobs) && keep_waiting(jobs);) {
    try {
      display.Show(jobs);
      Sleep(std::clamp((heard_at - started_at) / 50, 0.02, kPollSeconds));  // Short work is not kept waiting.
      jobs = client.Status(same);
      heard_at = SteadySeconds();
    } catch (const Unavailable&) {
      if (SteadySeconds() - heard_at > kOutageSeconds) throw;
      Sleep(kPollSeconds);
    }
  }
  return jobs;
}

}  // namespace graft
