// The syntax diagram, which the daemon lays out as it does for the report.

import { colourOf } from "/web/labels.js";
import { byId, plural, setChildren, setText } from "/web/page.js";
import { poll } from "/web/polling.js";
import { showErrorIn, formatMoment, percent, showNotice } from "./text.js";

const UNITS = 100; // An inch of the layout has this many SVG units.
const [SMALLEST, LARGEST] = [0.62, 0.7]; // These are pixels per unit. A wider diagram scrolls.
const ARROW_HEAD = 11;

const pane = byId("syntax");

export function followSyntax(box, signal) {
  const query = () => ({ box: box.box });
  poll("/api/syntax", { query, pauseMs: 10_000, signal, show, fail: showErrorIn(pane) });
}

function show({ bouts, min_bouts, since_time, states, coverage, layout }) {
  const source = layout && `${plural(bouts, "bout")} since ${formatMoment(since_time)}`;
  setText(byId("syntax-note"), layout ? `${source} · covers ${percent(coverage)} of their syllables` : "");
  if (layout) setChildren(pane, [diagram(layout)]);
  else if (bouts < min_bouts)
    showNotice(pane, `The diagram needs ${min_bouts} bouts under this model, and has ${bouts}.`);
  else if (states)
    showNotice(pane, `${states} states are too many to draw. \`songbox grammar\` has the tables.`);
  else showNotice(pane, "These bouts have no pattern in common yet.");
}

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const toUnits = ([x, y]) => [x * UNITS, -y * UNITS];

function diagram({ nodes, arrows, left, right, bottom, top, is_lettered }) {
  const [width, height] = [(right - left) * UNITS, (top - bottom) * UNITS];
  const picture = svg(
    "svg",
    {
      viewBox: [...toUnits([left, top]), width, height].join(" "),
      role: "img",
      "aria-label": "Syntax diagram",
    },
    ...arrows.map(arrow),
    ...nodes.map((each) => node(each, is_lettered)),
    ...arrows.map(({ text_at, text }) => {
      const [x, y] = toUnits(text_at);
      return svg("text", { class: "probability", x, y }, text);
    }),
  );
  picture.style.width = `clamp(${width * SMALLEST}px, 100%, ${width * LARGEST}px)`;
  return picture;
}

function node({ name, left, bottom, width, height, is_chunk }, isLettered) {
  const outline = {
    x: left * UNITS,
    y: -(bottom + height) * UNITS,
    width: width * UNITS,
    height: height * UNITS,
    rx: is_chunk ? 10 : (height / 2) * UNITS,
  };
  const [x, y] = toUnits([left + width / 2, bottom + height / 2]);
  const text = svg("text", { x, y });
  if (!is_chunk) text.append(name);
  else
    for (const part of isLettered ? name : name.split(/( )/))
      text.append(svg("tspan", { fill: colourOf(part) }, part));
  return svg("g", { class: is_chunk ? "chunk" : "" }, svg("rect", outline), text);
}

function arrow({ points, probability }) {
  const path = points.map(toUnits);
  const [[fromX, fromY], [x, y]] = path.slice(-2);
  const angle = Math.atan2(y - fromY, x - fromX);
  path[path.length - 1] = [x - (ARROW_HEAD - 1) * Math.cos(angle), y - (ARROW_HEAD - 1) * Math.sin(angle)];
  const d = path.map((point, n) => `${["M", "L", "Q", "", "L", "Q", "", "L"][n]} ${point}`).join(" ");
  const transform = `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
  return svg(
    "g",
    {},
    svg("path", { class: "arrow", d, "stroke-width": 1.2 + 3 * probability }),
    svg("path", { class: "head", d: `M 0 0 l ${-ARROW_HEAD} -6.5 v 13 z`, transform }),
  );
}
