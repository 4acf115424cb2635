// The hourly plots: songs, entropy and surprise, and the busiest branch points.

import { chip } from "/web/labels.js";
import { byId, element } from "/web/page.js";
import { themeColour } from "/web/drawing.js";
import { Chart } from "./chart.js";
import { poll } from "/web/polling.js";
import { NO_MODEL, showErrorIn, showNotice } from "./text.js";

// Two labels can have similar colours, so lines get these, which colour-blind readers can tell apart.
const LINE_COLOURS = ["#56b4e9", "#f08a3c", "#f4f4f4", "#1fb58a"];

const pane = byId("hours");
let plots = null;
let hasModel = false;

export function followHours(box, signal) {
  let control = null;
  hasModel = Boolean(box.model);
  function start() {
    control?.abort();
    control = new AbortController();
    poll("/api/hours", {
      query: () => ({ box: box.box, count: byId("span").value }),
      pauseMs: 10_000,
      signal: AbortSignal.any([signal, control.signal]),
      show: (answer) => draw((plots = answer)),
      fail: showErrorIn(pane),
    });
  }
  signal.addEventListener("abort", () => (plots = null));
  byId("span").addEventListener("change", start, { signal });
  start();
}

function draw({ hours, branch_points, change_times }) {
  if (!hours.some((hour) => hour.bouts))
    return showNotice(pane, hasModel ? "No song was labelled in these hours." : NO_MODEL);
  const key = (text, colour) => element("span", { style: { color: themeColour(colour) } }, text);
  const bits = [
    { name: "entropy", colour: themeColour("accent"), values: hours.map((hour) => hour.entropy_bits) },
  ];
  const hasBaseline = hours.some((hour) => hour.surprise_bits !== null);
  if (hasBaseline)
    bits.push({
      name: "surprise",
      colour: themeColour("warn"),
      values: hours.map((hour) => hour.surprise_bits),
    });
  const songs = {
    name: "songs",
    colour: themeColour("accent"),
    values: hours.map((hour) => (hour.heard_s || hour.bouts ? hour.bouts : null)),
  };

  const panels = [
    { caption: ["Songs"], series: [songs], hasBars: true },
    {
      caption: [
        element("span", { title: "Per syllable, given its context" }, "Bits"),
        key("entropy", "accent"),
        hasBaseline && key("surprise", "warn"),
      ],
      series: bits,
    },
    ...branch_points.map(([context, branches]) => ({
      caption: [
        element("span", {}, `After ${context}`),
        ...Object.keys(branches).map((label, index) => chip(label, label, LINE_COLOURS[index])),
      ],
      top: 1,
      series: Object.entries(branches).map(([name, hourly], index) => ({
        name,
        colour: LINE_COLOURS[index],
        values: hourly.map((branch) => branch?.probability ?? null),
        intervals: hourly.map((branch) => branch && [branch.low, branch.high]),
      })),
    })),
  ];
  const canvases = panels.map(() => element("canvas"));
  const figure = ({ caption }, index) =>
    element("figure", {}, element("figcaption", {}, ...caption), canvases[index]);
  pane.style.setProperty("--columns", columnsFor(panels.length, hours.length));
  pane.replaceChildren(...panels.map(figure));
  panels.forEach((panel, index) => new Chart(canvases[index], hours, panel).draw(change_times));
}

/** Uses as many columns as leave each hour some width, with rows of about equal length. */
function columnsFor(panels, hours) {
  const narrowest = Math.max(innerHeight / 5, 135 + hours);
  const rows = Math.ceil(panels / Math.max(1, Math.floor(pane.clientWidth / narrowest)));
  return Math.ceil(panels / rows);
}

new ResizeObserver(() => requestAnimationFrame(() => plots && draw(plots))).observe(pane);
