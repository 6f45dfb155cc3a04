// Asks for the view twice a second and shows it. Every word from the service goes in as text.

import { backdrop, draw, unpacked } from "./plots.js";

const PAUSE = 500;
/** Beyond this many, only the plots on the screen are drawn. */
const ALWAYS_DRAWN = 12;

const byId = (id) => document.getElementById(id);
const short = (value) =>
  value && Math.abs(value) < 1e-3 ? value.toExponential(2) : String(Number(value.toPrecision(4)));
const whole = (value) => Math.round(value).toLocaleString("en");
const filled = new Map();
let asked = 0, timer;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** Rebuild a node's children only if `items` have changed, so that menus and selections last. */
function fill(id, items, build) {
  const key = JSON.stringify(items), node = byId(id);
  if (filled.get(id) === key) return;
  node.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  node.replaceChildren(...items.map(build));
  filled.set(id, key);
}

function duration(seconds) {
  const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : [3600, "h"];
  return `${Number((seconds / size).toPrecision(2))} ${unit}`;
}

function showMessages(faults, notes) {
  const lines = [...faults.map((text) => ["fault", text]), ...notes.map((text) => ["note", text])];
  fill("messages", lines, ([kind, text]) => element("p", kind, text));
}

function tiles({ state, health, checkpoint, recording, plots }) {
  const tone = (good) => (good ? "good" : "bad"), all = [["Service", state, tone(state === "running")]];
  if (health) {
    all.push(
      ["Plant", health.connected ? "connected" : "not connected", tone(health.connected)],
      ["Mode", health.mode, health.mode === "fallback" ? "bad" : "plain"],
      ["Adaptation", health.learning ? "learning" : "frozen"],
    );
  }
  if (health?.connected) {
    const rate = health.rate < 10 ? health.rate?.toFixed(1) : whole(health.rate);
    all.push(
      ["Steps a second", rate ?? "…"],
      ["Answered", whole(health.answered)],
      ["Superseded", whole(health.superseded), health.superseded ? "bad" : "plain"],
      ["Refused", whole(health.refused), health.refused ? "bad" : "plain"],
    );
  }
  if (plots) {
    all.push(["Latency, median / 99%", `${plots.latency.map((each) => whole(1e6 * each)).join(" / ")} µs`]);
  }
  if (checkpoint) {
    const age = checkpoint.age === null ? "none" : `${duration(Math.round(checkpoint.age))} old`;
    all.push(
      checkpoint.fault ? ["Checkpoint", `failing, ${age}`, "bad"] : ["Checkpoint", age],
      recording?.fault ? ["Recording", "failing", "bad"] : ["Recording", recording ? "on" : "off"],
    );
  }
  return all;
}

function showEvents(events) {
  fill("events", events.toReversed(), ({ kind, text, date, at }) => {
    const hour = new Date(1000 * date).toLocaleTimeString("en-GB");
    const when = at === null ? hour : `${hour}, at ${Number(at.toFixed(2))} s`;
    return element("li", "", element("b", "", kind), element("span", "", when), element("p", "", text));
  });
}

function showPlots(plots) {
  const windows = Object.entries(plots.windows).map(([width, span]) => [duration(span), width]);
  fill("width", [["automatic", ""], ...windows], ([text, width]) => new Option(text, width));
  fill("panels", plots.panels, ({ title, unit }) => {
    const name = element("b", "", unit ? `${title} (${unit})` : title);
    return element("figure", "", element("figcaption", "", name, element("span", "")), element("div", "plot"));
  });
  const seconds = unpacked(plots.seconds), behind = backdrop(plots, seconds);
  plots.panels.forEach((panel, index) => {
    const figure = byId("panels").children[index], { top, bottom } = figure.getBoundingClientRect();
    const latest = plots.latest[panel.column];
    figure.querySelector("span").textContent = latest === null ? "" : short(latest * (panel.scale ?? 1));
    if (index < ALWAYS_DRAWN || (bottom > -200 && top < innerHeight + 200)) {
      draw(figure.lastChild, panel, plots, seconds, behind, byId("fit").checked);
    }
  });
  showEvents(plots.events);
}

function show(view, chosen) {
  document.title = `${view.name ?? view.endpoint} · dhpctl watch`;
  document.body.classList.toggle("stale", view.state !== "running");
  byId("name").textContent = view.name ?? "dhpctl watch";
  byId("endpoint").textContent = view.endpoint;
  for (const key of ["plant", "plots"]) {
    document.querySelectorAll(`.of-${key}`).forEach((node) => (node.hidden = !view[key]));
  }
  fill("plant", view.plants, (name) => new Option(name, name));
  if (byId("plant").value !== view.plant) byId("plant").value = view.plant;
  showMessages(view.faults, view.notes);
  fill("health", tiles(view), ([name, value, tone]) =>
    element("div", "", element("dt", "", name), element("dd", tone ?? "plain", value)));
  if (view.plots && (chosen || !byId("hold").checked)) showPlots(view.plots);
}

/** Ask and show, and then rest for at least as long as the drawing took. */
async function refresh(chosen) {
  clearTimeout(timer);
  const turn = ++asked, query = new URLSearchParams({ plant: byId("plant").value, width: byId("width").value });
  const view = await fetch(`view?${query}`, { signal: AbortSignal.timeout(10_000) })
    .then((reply) => reply.json())
    .catch(() => null);
  if (turn !== asked) return;
  const start = performance.now();
  try {
    if (view) return show(view, chosen);
    document.body.classList.add("stale");
    showMessages(["`dhpctl watch` has stopped, so this page is out of date."], []);
  } finally {
    timer = setTimeout(refresh, Math.max(PAUSE, 2 * (performance.now() - start)));
  }
}

for (const id of ["plant", "width", "fit"]) byId(id).addEventListener("change", () => refresh(true));
refresh();
