// The plot of each target that measures pitch: its renditions, its threshold and its phases.

import { resetCanvas, themeColour } from "/web/drawing.js";
import { byId, clamp, element, number, plural, span } from "/web/page.js";
import { poll } from "/web/polling.js";
import { clock, day, local, rig, showErrorIn } from "./text.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [40, 8, 16, 17];
const TIME_STEPS_S = [10, 30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 43_200, 86_400, 2 * 86_400, 7 * 86_400];
const PITCH_STEPS_HZ = [5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000];
const KINDS = { trigger: "#f08a3c", escape: "#56b4e9", measured: "#9a9ab0" };

const pane = byId("experiment");
let plots = [];

/** `names` are the box's targets. It asks only if there are any. */
export function followExperiment(box, names, signal) {
  let control = null;
  function start() {
    control?.abort();
    control = new AbortController();
    poll("/api/experiment", {
      query: () => ({ box: box.box, hours: byId("experiment-span").value }),
      pauseMs: 5000,
      signal: AbortSignal.any([signal, control.signal]),
      show(answer) {
        plots = Object.entries(answer).filter(([name]) => names.includes(name));
        byId("experiment-pane").hidden &&= !plots.length;
        draw();
      },
      fail: showErrorIn(pane),
    });
  }
  plots = [];
  byId("experiment-pane").hidden = true;
  byId("experiment-span").addEventListener("change", start, { signal });
  if (names.length) start();
}

function draw() {
  const canvases = plots.map(() => element("canvas", { role: "img", ariaLabel: "Pitch over time" }));
  const figures = plots.map(([name, plot], index) =>
    element("figure", {}, caption(name, plot), canvases[index]),
  );
  pane.replaceChildren(...figures);
  if (!plots.length) pane.append(element("p", { className: "empty" }, "No pitch was measured in this time."));
  plots.forEach(([, plot], index) => drawPlot(canvases[index], plot));
}

function caption(name, { count, points, thresholds }) {
  const shown = points.length < count ? `${number(points.length)} of ` : "";
  const keys = Object.entries(KINDS)
    .filter(([kind]) => points.some((point) => point[2] === kind))
    .map(([kind, color]) => element("span", { style: { color } }, `● ${kind}`));
  const renditions = span("faint", `Hz, ${shown}${plural(count, "rendition")}`);
  const threshold = thresholds.length > 0 && span("", "— threshold");
  return element("figcaption", {}, element("b", {}, name), renditions, ...keys, threshold);
}

function drawPlot(canvas, { points, thresholds, phases }) {
  const ctx = resetCanvas(canvas);
  const [right, bottom] = [canvas.clientWidth - RIGHT, canvas.clientHeight - BOTTOM];
  const [low, high] = pitchRange(points, thresholds);
  const first = Math.min(points[0][0], rig.time - 30);
  const last = Math.max(rig.time, points.at(-1)[0]);
  const x = (time) => LEFT + ((right - LEFT) * (time - first)) / (last - first);
  const y = (hz) => bottom - (bottom - TOP) * clamp((hz - low) / (high - low), 0, 1);

  ctx.font = "10.5px system-ui, sans-serif";
  ctx.textAlign = "right";
  for (const hz of ticks(low, high, PITCH_STEPS_HZ, (bottom - TOP) / 24)) {
    ctx.fillStyle = themeColour("line");
    ctx.fillRect(LEFT, Math.round(y(hz)), right - LEFT, 1);
    ctx.fillStyle = themeColour("faint");
    ctx.fillText(hz, LEFT - 4, y(hz));
  }
  ctx.textAlign = "center";
  ctx.fillStyle = themeColour("faint");
  for (const at of ticks(first + rig.utcOffsetS, last + rig.utcOffsetS, TIME_STEPS_S, (right - LEFT) / 70)) {
    const time = at - rig.utcOffsetS;
    const text = at % 86_400 ? clock(time).slice(0, at % 60 ? 8 : 5) : day(local(time));
    ctx.fillRect(Math.round(x(time)), bottom, 1, 4);
    if (x(time) < right - 16) ctx.fillText(text, x(time), bottom + 11);
  }
  ctx.textAlign = "left";
  phases.forEach(([time, phase], index) => {
    const room = (phases[index + 1] ? x(phases[index + 1][0]) : canvas.clientWidth) - x(time);
    if (index) ctx.fillRect(Math.round(x(time)), 0, 1, bottom);
    if (room > ctx.measureText(phase).width + 6) ctx.fillText(phase, x(time) + 4, 7);
  });

  const [size, alpha] = points.length > 500 ? [2.5, 0.6] : [4, 0.9];
  ctx.globalAlpha = alpha;
  for (const [time, hz, kind] of points) {
    ctx.fillStyle = KINDS[kind];
    ctx.fillRect(x(time) - size / 2, y(hz) - size / 2, size, size);
  }
  ctx.globalAlpha = 1;
  ctx.fillStyle = themeColour("text");
  for (const [from, to, hz] of thresholds) ctx.fillRect(x(from), y(hz) - 1, Math.max(x(to) - x(from), 2), 2);
}

/** A few stray pitches must not flatten the rest, so they are drawn at the edge. */
function pitchRange(points, thresholds) {
  const pitches = points.map(([, hz]) => hz).sort((a, b) => a - b);
  const ends = [0.05, 0.95].map((share) => pitches[Math.round(share * (pitches.length - 1))]);
  const shown = [...ends, ...thresholds.map(([, , hz]) => hz)];
  const margin = Math.max(0.3 * (ends[1] - ends[0]), 0.03 * (Math.max(...shown) - Math.min(...shown)), 10);
  return [Math.min(...shown) - margin, Math.max(...shown) + margin];
}

function ticks(low, high, steps, most) {
  const step = steps.find((each) => (high - low) / each <= most) ?? steps.at(-1);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

new ResizeObserver(() => requestAnimationFrame(() => plots.length && draw())).observe(pane);
