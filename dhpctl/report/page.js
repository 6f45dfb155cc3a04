// Draws the charts, top first, and keeps those over time zoomed together.
"use strict";

const options = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]], doubleClick: "reset" };
const timed = [];
let shown = null;

function follow(chart) {
  const range = chart.layout.xaxis.range;
  if (String(range) === String(shown)) return;
  shown = [...range];
  for (const other of timed) {
    if (other !== chart) Plotly.relayout(other, { "xaxis.range": [...shown] });
  }
}

async function draw(chart) {
  const source = chart.querySelector("script[type='application/json']");
  if (!source) return;
  const { data, layout } = JSON.parse(source.textContent);
  source.remove();
  await Plotly.newPlot(chart, data, layout, options);
  if (!chart.classList.contains("timed")) return;
  if (shown) await Plotly.relayout(chart, { "xaxis.range": [...shown] });
  timed.push(chart);
  chart.on("plotly_relayout", () => follow(chart));
}

for (const details of document.querySelectorAll("details:has(.chart)")) {
  details.addEventListener("toggle", () => draw(details.querySelector(".chart")));
}
document.querySelectorAll(".film").forEach(project);

(async () => {
  for (const chart of document.querySelectorAll("section > .chart")) {
    await draw(chart);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "";
})();
