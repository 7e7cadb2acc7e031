// The report: the dashboard's views of data that is in the page itself.
"use strict";

function showReport(list, curves) {
  document.querySelector("main").hidden = false;
  const charts = new Charts(() => {});
  const counts = {};
  for (const job of list.jobs) counts[job.state] = (counts[job.state] ?? 0) + 1;
  showCounts(counts);
  byId("user").textContent = `${whole(list.tokens)} tokens in ${whole(list.train_seconds)} s`;
  const refresh = () => {
    charts.draw(jobsToDraw(list), curves);
    showSweeps(list.sweeps);
    showDetails(list.jobs.find((job) => job.id === choice.opened));
    showJobs(list.jobs);
  };
  handleClicks({}, refresh);
  refresh();
}
