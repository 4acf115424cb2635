// The hourly plots: songs, entropy and surprise, and the busiest branch points.

import { chip } from "/web/labels.js";
import { byId, element } from "/web/page.js";
import { themed } from "/web/song.js";
import { Chart } from "./chart.js";
import { poll } from "./polling.js";
import { NO_MODEL, complainIn, say } from "./words.js";

// Not the labels' own colours, two of which can be alike. Colour-blind readers can tell these apart.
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
    poll({
      path: "/api/hours",
      query: () => ({ box: box.box, count: byId("span").value }),
      pauseMs: 10_000,
      signal: AbortSignal.any([signal, control.signal]),
      show: (answer) => draw((plots = answer)),
      fail: complainIn(pane),
    });
  }
  signal.addEventListener("abort", () => (plots = null));
  byId("span").addEventListener("change", start, { signal });
  start();
}

function draw({ hours, branch_points, change_times }) {
  if (!hours.some((hour) => hour.bouts))
    return say(pane, hasModel ? "No song was labelled in these hours." : NO_MODEL);
  const key = (text, colour) => element("span", { style: { color: themed(colour) } }, text);
  const bits = [
    { name: "entropy", colour: themed("accent"), values: hours.map((hour) => hour.entropy_bits) },
  ];
  const hasBaseline = hours.some((hour) => hour.surprise_bits !== null);
  if (hasBaseline)
    bits.push({ name: "surprise", colour: themed("warn"), values: hours.map((hour) => hour.surprise_bits) });
  const songs = {
    name: "songs",
    colour: themed("accent"),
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
    ...branch_points.map(({ context, branches }) => ({
      caption: [
        element("span", {}, `After ${context}`),
        ...Object.keys(branches).map((label, place) => chip(label, label, LINE_COLOURS[place])),
      ],
      top: 1,
      series: Object.entries(branches).map(([name, course], place) => ({
        name,
        colour: LINE_COLOURS[place],
        values: course.map((branch) => branch?.probability ?? null),
        intervals: course.map((branch) => branch && [branch.low, branch.high]),
      })),
    })),
  ];
  const canvases = panels.map(() => element("canvas"));
  const figure = ({ caption }, place) =>
    element("figure", {}, element("figcaption", {}, ...caption), canvases[place]);
  pane.style.setProperty("--columns", columnsFor(panels.length, hours.length));
  pane.replaceChildren(...panels.map(figure));
  panels.forEach((panel, place) => new Chart(canvases[place], hours, panel).draw(change_times));
}

/** As many as leave each hour some width, in rows of about equal length. */
function columnsFor(panels, hours) {
  const narrowest = Math.max(innerHeight / 5, 135 + hours);
  const rows = Math.ceil(panels / Math.max(1, Math.floor(pane.clientWidth / narrowest)));
  return Math.ceil(panels / rows);
}

new ResizeObserver(() => requestAnimationFrame(() => plots && draw(plots))).observe(pane);
