// The two charts, which overlay the chosen jobs' curves. Dragging zooms, and a double click zooms out.
"use strict";

const COLOURS = ["#2f6fed", "#e8710a", "#16a063", "#d6336c", "#8455e6", "#0ca5b8", "#a68a00", "#7b8794"];
const colourOf = (index) => COLOURS[index % COLOURS.length];

class Charts {
  // `onZoom` is told the steps that are shown, or null for all.
  constructor(onZoom) {
    this.jobs = [];
    this.graphs = new Map();
    const zoomed = (graph) => {
      const range = graph.isZoomed("x") ? graph.xAxisRange() : null;
      for (const other of this.graphs.values()) other.updateOptions({ dateWindow: range });
      onZoom(range);
    };
    for (const key of ["loss", "eval_loss"]) {
      const graph = new Dygraph(byId(key), [[0, null]], {
        labels: ["step", "0"],
        legend: "never", // Its own would treat names as markup.
        connectSeparatedPoints: true,
        drawPoints: key === "eval_loss",
        pointSize: 2.5,
        strokeWidth: 1.5,
        xRangePad: 4,
        gridLineColor: "#80808030",
        axisLineColor: "#80808080",
        axes: { y: { axisLabelWidth: 44, digitsAfterDecimal: 3 }, x: { pixelsPerLabel: 70 } },
        highlightCallback: (_, step, points) => this.showLegend(step, points),
        unhighlightCallback: () => this.showLegend(),
        zoomCallback: () => zoomed(graph),
      });
      this.graphs.set(key, graph);
    }
    byId("logarithmic").onchange = ({ target }) => {
      for (const graph of this.graphs.values()) graph.updateOptions({ logscale: target.checked });
    };
  }

  draw(jobs, curves) {
    this.jobs = jobs;
    for (const [key, graph] of this.graphs) {
      const rows = new Map();
      jobs.forEach((job, index) => {
        for (const [step, value] of curves[job.id]?.[key] ?? []) {
          if (!rows.has(step)) rows.set(step, [step, ...jobs.map(() => null)]);
          rows.get(step)[index + 1] = value;
        }
      });
      byId(key).classList.toggle("empty", rows.size === 0);
      byId(key).dataset.empty = jobs.length === 0 ? "Tick jobs to see their curves" : "None to show";
      if (rows.size === 0) continue;
      graph.updateOptions({
        file: [...rows.values()].sort((a, b) => a[0] - b[0]),
        labels: ["step", ...jobs.map((_, index) => String(index))],
        colors: jobs.map((_, index) => colourOf(index)),
      });
    }
    this.showLegend();
  }

  showLegend(step, points = []) {
    const entries = this.jobs.map((job, index) => {
      const swatch = element("i", {});
      swatch.style.background = colourOf(index);
      const value = points.find((point) => point.name === String(index))?.yval;
      const reading = Number.isFinite(value) ? element("b", {}, ` ${decimal(value)} at ${step}`) : null;
      return element("span", {}, swatch, job.name, reading);
    });
    byId("legend").replaceChildren(...entries);
  }
}
