// The syntax diagram, which the daemon lays out as it does for the report.

import { colourOf } from "/web/labels.js";
import { byId, counted } from "/web/page.js";
import { poll } from "./polling.js";
import { complainIn, moment, percent, say, setChildren, setText } from "./words.js";

const UNITS = 100; // to an inch of the layout
const [SMALLEST, LARGEST] = [0.62, 0.7]; // pixels to a unit; a wider diagram scrolls
const HEAD = 11;

const pane = byId("syntax");

export function followSyntax(box, signal) {
  poll({
    path: "/api/syntax",
    query: () => ({ box: box.box }),
    pauseMs: 10_000,
    signal,
    show,
    fail: complainIn(pane),
  });
}

function show({ bouts, min_bouts, since_time, states, coverage, layout }) {
  const note = `${counted(bouts, "bout")} since ${moment(since_time)} · covers ${percent(coverage)} of their syllables`;
  setText(byId("syntax-note"), layout ? note : "");
  if (layout) setChildren(pane, [diagram(layout)]);
  else if (bouts < min_bouts)
    say(pane, `The diagram needs ${min_bouts} bouts under this model, and has ${bouts}.`);
  else if (states) say(pane, `${states} states are too many to draw. \`songbox grammar\` has the tables.`);
  else say(pane, "These bouts have no pattern in common yet.");
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const place = ([x, y]) => [x * UNITS, -y * UNITS];

function diagram({ nodes, arrows, left, right, bottom, top, is_lettered }) {
  const [width, height] = [(right - left) * UNITS, (top - bottom) * UNITS];
  const picture = shape(
    "svg",
    {
      viewBox: [...place([left, top]), width, height].join(" "),
      role: "img",
      "aria-label": "Syntax diagram",
    },
    ...arrows.map(arrow),
    ...nodes.map((each) => node(each, is_lettered)),
    ...arrows.map(({ text_at, text }) => {
      const [x, y] = place(text_at);
      return shape("text", { class: "chance", x, y }, text);
    }),
  );
  picture.style.width = `clamp(${width * SMALLEST}px, 100%, ${width * LARGEST}px)`;
  return picture;
}

function node({ name, left, bottom, width, height, is_sung }, isLettered) {
  const outline = {
    x: left * UNITS,
    y: -(bottom + height) * UNITS,
    width: width * UNITS,
    height: height * UNITS,
    rx: is_sung ? 10 : (height / 2) * UNITS,
  };
  const [x, y] = place([left + width / 2, bottom + height / 2]);
  const text = shape("text", { x, y });
  if (!is_sung) text.append(name);
  else
    for (const part of isLettered ? name : name.split(/( )/))
      text.append(shape("tspan", { fill: colourOf(part) }, part));
  return shape("g", { class: is_sung ? "sung" : "" }, shape("rect", outline), text);
}

function arrow({ points, probability }) {
  const path = points.map(place);
  const [[fromX, fromY], [x, y]] = path.slice(-2);
  const angle = Math.atan2(y - fromY, x - fromX);
  path[path.length - 1] = [x - (HEAD - 1) * Math.cos(angle), y - (HEAD - 1) * Math.sin(angle)];
  const d = path.map((point, n) => `${["M", "L", "Q", "", "L", "Q", "", "L"][n]} ${point}`).join(" ");
  const transform = `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
  return shape(
    "g",
    {},
    shape("path", { class: "arrow", d, "stroke-width": 1.2 + 3 * probability }),
    shape("path", { class: "head", d: `M 0 0 l ${-HEAD} -6.5 v 13 z`, transform }),
  );
}
