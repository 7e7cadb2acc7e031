// The live page: it signs in, and asks the coordinator again every two seconds.
"use strict";

const PAGE_SIZE = 200;
const REFRESH_MILLISECONDS = 2000;
const view = { skip: 0, zoom: null, charts: null, refreshes: 0 };

async function call(path, parameters = [], method = "GET") {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { method, headers });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

const ask = async (path, parameters) => (await call(path, parameters)).json();

function showProblem(error) {
  byId("problem").hidden = !error;
  if (error) byId("problem").textContent = error.status ? error.message : "The coordinator cannot be reached.";
  if (error?.status === 401 || error?.status === 403) signIn(null);
  if (error?.status === 400) Object.assign(choice, { ticked: null, opened: null }); // A job was deleted.
}

function askForCurves(jobs) {
  const steps = view.zoom ? { first: Math.floor(view.zoom[0]), last: Math.ceil(view.zoom[1]) } : {};
  return jobs.length > 0 ? ask("curves", [...jobs.map((job) => ["job", job.id]), ...Object.entries(steps)]) : {};
}

function buttonsFor(job) {
  if (["queued", "running", "paused"].includes(job.state)) return [button("cancel", job, "Cancel job")];
  const hasResult = job.trains && ["succeeded", "stopped_early"].includes(job.state);
  return hasResult ? [button("download", job, "Download adapter.h5")] : [];
}

async function refresh() {
  if (!sessionStorage.token) return;
  const turn = ++view.refreshes;
  try {
    const filters = { containing: byId("containing").value, state: byId("state").value, skip: view.skip };
    const [cluster, list, opened] = await Promise.all([
      ask("cluster"),
      ask("jobs", filters),
      choice.opened && ask("jobs", { job: choice.opened }),
    ]);
    if (turn !== view.refreshes) return;
    const drawn = jobsToDraw(list);
    const curves = await askForCurves(drawn);
    if (turn !== view.refreshes) return;
    document.querySelector("main").hidden = false;
    view.charts ??= new Charts((range) => {
      view.zoom = range;
      refresh();
    });
    view.charts.draw(drawn, curves);
    byId("user").textContent = cluster.user;
    byId("newer").disabled = view.skip === 0;
    byId("older").disabled = list.omitted === 0;
    showCounts(cluster.counts);
    showSweeps(list.sweeps);
    showDetails(opened?.jobs[0], opened ? buttonsFor(opened.jobs[0]) : []);
    showJobs(list.jobs.reverse());
    showWorkers(cluster.groups);
    showProblem(null);
  } catch (error) {
    showProblem(error);
  }
}

function signIn(token) {
  if (token) sessionStorage.token = token;
  else delete sessionStorage.token;
  byId("sign-in").hidden = Boolean(token);
  if (!token) document.querySelector("main").hidden = true;
  refresh();
}

// A link has the token after #, which a browser sends to no server. It is kept out of the history too.
function signInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  signIn(token ?? sessionStorage.token);
}

async function cancel(id) {
  if (confirm("Cancel this job for good?")) await call("cancel", { job: id }, "POST").catch(showProblem);
}

async function download(id) {
  try {
    const href = URL.createObjectURL(await (await call("download", { job: id })).blob());
    element("a", { href, download: "adapter.h5" }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    showProblem(error);
  }
}

function turnTo(skip) {
  view.skip = skip;
  refresh();
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
}

byId("filters").hidden = false;
byId("containing").oninput = byId("state").onchange = () => turnTo(0);
byId("newer").onclick = () => turnTo(Math.max(0, view.skip - PAGE_SIZE));
byId("older").onclick = () => turnTo(view.skip + PAGE_SIZE);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim());
};
window.onhashchange = signInByLink;
handleClicks({ cancel, download }, refresh);
signInByLink();
setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
