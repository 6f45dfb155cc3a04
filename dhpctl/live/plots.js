// One plot for each signal. Plotly reads tags in text, so it is never given a user's words.

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`);

/** Return a series' numbers, which come as base64. */
export function unpacked(text) {
  const bytes = atob(text), buffer = new Uint8Array(bytes.length);
  for (let i = 0; i < bytes.length; i++) buffer[i] = bytes.charCodeAt(i);
  return new Float64Array(buffer.buffer);
}

/** Return what every plot shows behind its signal: modes, events and failures, from 0 to 1. */
export function backdrop(plots, seconds) {
  const modes = unpacked(plots.series.mode), failed = unpacked(plots.series.failed);
  const behind = { yaxis: "y", mode: "lines", hoverinfo: "skip" };
  const rules = (times, line) => ({
    ...behind, line, x: times.flatMap((at) => [at, at, null]), y: times.flatMap(() => [0, 1, null]),
  });
  const shades = plots.modes.map((name, code) => ({
    ...behind, x: seconds, y: modes.map((_, i) => modes[i & ~1] === code || modes[i | 1] === code),
    fill: "tozeroy", fillcolor: colour(name), line: { width: 0, shape: "hv" },
  }));
  const events = plots.events.map((each) => each.at).filter((at) => at !== null);
  return [
    ...shades.slice(1).filter((each) => each.y.includes(1)),
    rules(events, { color: colour("event"), width: 1, dash: "dot" }),
    rules([...seconds].filter((_, i) => failed[i]), { color: colour("limit"), width: 1 }),
  ];
}

/** Draw a panel. If it is to `fit`, limits that the signal has not reached are left out. */
export function draw(node, panel, plots, seconds, behind, fit) {
  const line = (x, y, name, more) => ({
    x, y, name, yaxis: "y2", mode: "lines", line: { color: colour(name), width: 1.4, ...more },
    hovertemplate: "%{y:.5g} at %{x:.6~g} s",
  });
  const series = (column) => unpacked(plots.series[column]).map((y) => y * (panel.scale ?? 1));
  const values = series(panel.column), known = values.filter(Number.isFinite);
  const low = Math.min(...known), high = Math.max(...known);
  const span = [seconds[0], Math.max(seconds.at(-1), seconds[0] + plots.period)];
  const traces = [
    ...behind,
    ...(panel.applied ? [line(seconds, series(panel.applied), "applied", { width: 2.4 })] : []),
    line(seconds, values, "signal"),
    ...(panel.target ? [line(seconds, series(panel.target), "target", { dash: "dash", width: 1 })] : []),
    ...panel.limits
      .filter((limit) => !fit || (limit >= low && limit <= high))
      .map((limit) => line(span, [limit, limit], "limit", { dash: "dash", width: 1 })),
  ];
  const axis = { gridcolor: colour("rule"), zeroline: false, exponentformat: "e" };
  const decades = {
    type: "log", tickmode: "linear", dtick: 1, exponentformat: "none",
    range: [Math.floor(Math.log10(low)) - 0.05, Math.ceil(Math.log10(high)) + 0.05],
  };
  const note = { text: "None in this window", xref: "paper", yref: "paper", showarrow: false };
  const layout = {
    margin: { l: 56, r: 22, t: 6, b: 36 },
    font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") },
    showlegend: false,
    annotations: known.length ? [] : [{ ...note, x: 0.5, y: 0.5 }],
    xaxis: {
      ...axis, range: span, exponentformat: "none", nticks: 6, tickangle: 0,
      title: { text: "plant time (s)", standoff: 4, font: { size: 11 } },
    },
    yaxis: { range: [0, 1], visible: false, fixedrange: true },
    yaxis2: {
      ...axis, overlaying: "y", automargin: true, visible: known.length > 0,
      tickmode: "auto", nticks: 6, ticklabelstandoff: 3, ...(panel.log ? decades : {}),
    },
  };
  Plotly.react(node, traces, layout, { displayModeBar: false, responsive: true });
}
