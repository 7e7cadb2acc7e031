// What the dashboard and the report both show, and what the reader has chosen to see of it.
"use strict";

const CURVE_LIMIT = 32;
const choice = {
  ticked: null, // Names by id. Until the reader ticks a job, the page chooses.
  drawn: new Map(),
  opened: null,
};

// The leaders of the sweeps, and then the newest jobs.
function jobsToDraw({ jobs, sweeps }) {
  const leaders = sweeps.flatMap((sweep) => sweep.leaderboard.slice(0, 4));
  const usual = [...leaders, ...jobs.filter((job) => job.trains).reverse()].filter((job) => job.step > 0);
  choice.drawn = choice.ticked ?? new Map([...new Map(usual.map((job) => [job.id, job.name]))].slice(0, 6));
  return [...choice.drawn].map(([id, name]) => ({ id, name }));
}

// `actions` has a function of a job's id for each button's name. `refresh` shows the page again.
function handleClicks(actions, refresh) {
  const all = { open: (id) => (choice.opened = id), close: () => (choice.opened = null), ...actions };
  document.querySelector("main").onclick = async ({ target }) => {
    if (target.name === "tick") {
      choice.ticked = new Map(choice.drawn);
      if (!target.checked) choice.ticked.delete(target.value);
      else if (choice.ticked.size < CURVE_LIMIT) choice.ticked.set(target.value, target.title);
      choice.drawn = choice.ticked;
    } else if (target.name in all) await all[target.name](target.value);
    else return;
    await refresh();
    if (target.name === "open") byId("details").scrollIntoView({ block: "nearest" });
  };
}

const button = (name, job, label, className = "") => element("button", { name, value: job.id, className }, label);
const tickBox = (job) =>
  element("input", { type: "checkbox", name: "tick", value: job.id, title: job.name, checked: choice.drawn.has(job.id) });

function showCounts(counts) {
  const entries = Object.entries(counts).map(([state, count]) =>
    element("span", {}, element("b", {}, whole(count)), " ", stateLabel(state)),
  );
  show(byId("counts"), ...entries);
}

function showJobs(jobs) {
  const shared = new Set(jobs.map((job) => job.user)).size > 1;
  const rows = jobs.map((job) => [
    tickBox(job),
    button("open", job, job.name, "link"),
    ...(shared ? [job.user] : []),
    stateLabel(job.state),
    element("span", {}, element("progress", { max: job.steps, value: job.step }), `${job.step}/${job.steps}`),
    decimal(job.loss),
    decimal(job.eval?.loss),
    job.tokens_per_second > 0 ? whole(job.tokens_per_second) : "–",
    element("span", { className: job.error ? "failed" : "faint", title: job.remark }, job.remark),
  ]);
  const headings = ["", "Job", ...(shared ? ["User"] : []), "State", "Step", "Loss", "Held-out", "Tokens/s", ""];
  show(byId("jobs"), rows.length > 0 ? table(headings, rows) : element("p", { className: "faint" }, "No jobs."));
}

function sweepSection({ name, metric, size, leaderboard }) {
  const keys = Object.keys(leaderboard[0].settings);
  const rows = leaderboard.map((job) => [
    tickBox(job),
    String(job.place ?? "–"),
    decimal(job.score),
    ...keys.map((key) => job.settings[key]),
    String(job.step),
    stateLabel(job.state),
    button("open", job, job.name, "link"),
  ]);
  const count = leaderboard.length < size ? `${leaderboard.length} of its ${size}` : size;
  const heading = element("h2", {}, `Sweep ${name} `, element("small", {}, `${count} jobs by held-out ${metric}`));
  const ranking = table(["", "Place", metric, ...keys, "Step", "State", "Job"], rows);
  return element("section", {}, heading, element("div", { className: "scrolls" }, ranking));
}

const showSweeps = (sweeps) => show(byId("sweeps"), ...sweeps.map(sweepSection));

// `job` may be undefined.
function showDetails(job, buttons = []) {
  byId("details").hidden = !job;
  if (!job) return;
  const log = job.events.map(({ time, text }) => `${new Date(1000 * time).toLocaleString("sv")}  ${text}`);
  const scores = Object.entries(job.eval ?? {}).map(([metric, value]) => `held-out ${metric} ${decimal(value)}`);
  const part = (title, text) => element("div", {}, element("h2", {}, title), element("pre", {}, text));
  show(
    byId("details"),
    element(
      "div",
      { className: "bar" },
      element("h2", {}, `${job.name} `, element("small", {}, [job.id, job.base, ...scores].join(" · "))),
      element("span", {}, ...buttons, button("close", job, "Close")),
    ),
    element("p", { className: job.error ? "error" : "faint" }, job.remark),
    element("div", { className: "halves" }, part("Log", log.join("\n")), part("Settings", JSON.stringify(job.spec, null, 2))),
  );
}

function showWorkers(groups) {
  const rows = groups.flatMap((group) =>
    group.ranks.map((rank) => [
      group.id,
      String(rank.rank),
      rank.host,
      rank.device,
      String(rank.jobs),
      element(
        "span",
        {},
        element("progress", { max: rank.memory_bytes, value: rank.booked_bytes }),
        `${gigabytes(rank.booked_bytes)} of ${gigabytes(rank.memory_bytes)}`,
      ),
      whole(rank.tokens_per_second),
      group.draining ? "leaving" : "",
    ]),
  );
  const headings = ["Group", "Rank", "Host", "Device", "Jobs", "Memory booked", "Tokens/s", ""];
  const list = rows.length > 0 ? table(headings, rows) : element("p", { className: "faint" }, "No worker has joined.");
  byId("workers").hidden = false;
  show(byId("workers"), element("h2", {}, "Workers"), element("div", { className: "scrolls" }, list));
}
