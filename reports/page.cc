#include "reports/page.h"

#include <graft_reports_files.h>

#include "common/files.h"
#include "proto/json.h"
#include "reports/summary.h"

namespace graft {
namespace {

// The policy lets nothing run or load but what is written here.
std::string Page(const char* title, const std::string& last_script) {
  const std::string nonce = RandomId();
  std::string page = fmt::format(R"({0}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{1}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'">
<title>{2}</title>
<link rel="icon" href="data:,">
<style>{3}</style>
{4})",
                                 kPageStart, nonce, title, kPageStyle, kPageBody);
  for (const char* script :
       {kChartLibrary, kElementsScript, kChartsScript, kViewsScript, last_script.c_str()})
    page += fmt::format("<script nonce=\"{}\">\n{}\n</script>\n", nonce, script);
  return page;
}

// With no "<", it cannot end its script.
std::string AsScript(const Json& data) {
  std::string text;
  for (const char letter : Dump(data)) letter == '<' ? text += "\\u003c" : text += letter;
  return text;
}

}  // namespace

Json PageData(const v1::JobList& jobs) {
  Json data = Summary(jobs);
  data["omitted"] = jobs.omitted();
  for (int i = 0; i < jobs.jobs_size(); ++i) {
    const v1::JobRecord& record = jobs.jobs(i).record();
    Json& job = data["jobs"][i];
    job.update({{"remark", Remark(jobs.jobs(i))},
                {"tokens_per_second", record.progress().tokens_per_second()},
                {"trains", !record.job().has_query()}});
    if (record.events().empty()) continue;
    job.update({{"base", record.job().base().name()}, {"spec", AsJson(record.job().spec())}});
    for (const v1::Event& event : record.events())
      job["events"].push_back({{"time", event.time()}, {"text", event.text()}});
  }
  return data;
}

// For each job, [step, loss] and [step, held-out loss].
Json PageData(const v1::CurveList& curves) {
  const auto brief = [](double loss) { return std::stod(fmt::format("{:.5g}", static_cast<float>(loss))); };
  Json data = Json::object();
  for (const v1::Curve& curve : curves.curves()) {
    Json& job = data[curve.job_id()] = {{"loss", Json::array()}, {"eval_loss", Json::array()}};
    for (const v1::Update& update : curve.updates()) {
      job["loss"].push_back({update.step(), brief(update.loss())});
      if (update.has_eval_loss()) job["eval_loss"].push_back({update.step(), brief(update.eval_loss())});
    }
  }
  return data;
}

std::string DashboardPage() { return Page("graft", kDashboardScript); }

int ReportPoints(int jobs) { return std::clamp(200'000 / std::max(1, jobs), 1, kChartPoints); }

std::string ReportPage(const v1::JobList& jobs, const v1::CurveList& curves) {
  return Page("graft report", fmt::format("{}\nshowReport({}, {});", kReportScript, AsScript(PageData(jobs)),
                                          AsScript(PageData(curves))));
}

}  // namespace graft
