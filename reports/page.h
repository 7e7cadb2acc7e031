#pragma once

#include <string>

#include "common/json.h"
#include "graft/v1/client.pb.h"

// The dashboard and the report: one page each, made of the files in web/, that loads nothing else.
namespace graft {

inline constexpr const char* kReportFile = "report.html";
inline constexpr std::string_view kPageStart =
    "<!doctype html>\n<meta name=\"generator\" content=\"graft\">\n";
inline constexpr int kChartPoints = 1000;

// What the pages' scripts read.
Json PageData(const v1::JobList& jobs);
Json PageData(const v1::CurveList& curves);

std::string DashboardPage();

// How many points each curve has in a report on so many jobs.
int ReportPoints(int jobs);
std::string ReportPage(const v1::JobList& jobs, const v1::CurveList& curves);

}  // namespace graft
