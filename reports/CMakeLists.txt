graft_library(reports
  SOURCES curve.cc merged_summary.cc page.cc result_files.cc summary.cc tensorboard.cc
  PUBLIC graft_coordinator_core graft_engine)
graft_embed(graft_reports
  kChartLibrary=${DYGRAPHS_SCRIPT} kPageStyle=web/page.css kPageBody=web/body.html kElementsScript=web/elements.js
  kChartsScript=web/charts.js kViewsScript=web/views.js kDashboardScript=web/dashboard.js kReportScript=web/report.js)
