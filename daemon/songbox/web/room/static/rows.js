// The list of boxes.

import { byId, clamp, element, number, setChildren, setText, span } from "/web/page.js";
import { rig } from "./text.js";

const STALLED_S = 4;
const FLOOR_DBFS = -80;
const FEW_BOXES = 3; // Up to this many are listed across the top.
const UNFILTERED_BOXES = 8;
const STATE_STYLES = { listening: "good", starting: "warn", lost: "bad", stalled: "bad" };

const rows = new Map();

export const chosenName = () => new URLSearchParams(location.hash.slice(1)).get("box");

/** A box is stalled if it reports that it is listening, but the daemon is not reading its audio. */
export const stateOf = (box) =>
  box.heard_time && rig.time - box.heard_time > STALLED_S ? "stalled" : box.state;

export const needsAttention = (box) =>
  STATE_STYLES[stateOf(box)] === "bad" || Object.keys(box.alerts).length > 0;

export const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

export function showRows(boxes, chosen, isStale) {
  const names = new Set(boxes.map((box) => box.box));
  for (const name of rows.keys()) if (!names.has(name)) rows.delete(name);
  byId("filters").hidden = boxes.length <= UNFILTERED_BOXES;
  document.body.classList.toggle("few", boxes.length <= FEW_BOXES);
  byId("rows").parentNode.classList.toggle("has-targets", boxes.some(hasTargets));
  const longest = Math.max(0, ...boxes.flatMap((box) => [box.box.length, box.bird.length]));
  byId("rows").parentNode.style.setProperty("--name-length", longest);
  const links = boxes.map((box) => {
    if (!rows.has(box.box)) rows.set(box.box, makeRow(box.box));
    const row = rows.get(box.box);
    fill(row, box, isStale);
    row.link.hidden = !byId("filters").hidden && !passesFilters(box);
    row.link.ariaCurrent = String(box === chosen);
    return row.link;
  });
  if (setChildren(byId("rows"), links, Object.is))
    rows.get(chosen?.box)?.link.scrollIntoView({ block: "nearest" });
  byId("no-rows").hidden = !links.length || links.some((link) => !link.hidden);
}

const hasTargets = (box) => Object.keys(box.triggers).length > 0;

const passesFilters = (box) =>
  `${box.box} ${box.bird}`.toLowerCase().includes(byId("search").value.trim().toLowerCase()) &&
  (!byId("troubled").checked || needsAttention(box));

function makeRow(name) {
  const row = {
    bird: element("bdi", { className: "faint" }),
    state: span("state"),
    bar: span(""),
    level: span("number faint"),
    songs: span("number songs"),
    triggers: span("number triggers"),
    tags: span("tags"),
  };
  row.names = span("names", element("b", {}, element("bdi", {}, name)), row.bird);
  const level = span("level", span("meter", row.bar), row.level);
  const cells = [row.names, row.state, level, row.songs, row.triggers, row.tags];
  row.link = element("a", { className: "row", href: `#${new URLSearchParams({ box: name })}` }, ...cells);
  return row;
}

function fill(row, box, isStale) {
  const state = isStale ? "unknown" : stateOf(box);
  const level = state === "listening" ? box.level_dbfs : null;
  setText(row.bird, box.bird);
  setText(row.state, state);
  row.state.className = `state ${STATE_STYLES[state] ?? "faint"}`;
  row.bar.style.width = `${100 * clamp(1 - (level ?? FLOOR_DBFS) / FLOOR_DBFS, 0, 1)}%`;
  setText(row.level, level === null ? "" : `${Math.round(level)} dB`.replace("-", "−"));
  setText(row.songs, box.model || box.bouts_today ? number(box.bouts_today) : "–");
  setText(row.triggers, hasTargets(box) ? number(total(Object.values(box.triggers).map(total))) : "");

  const tag = (className, text, title = "") => element("span", { className, title }, text);
  const tags = Object.entries(box.alerts).map(([name, message]) =>
    tag(
      "warn",
      name === "wrong_bird" ? `sounds like ${box.sounds_like}` : name.replaceAll("_", " "),
      message,
    ),
  );
  if (!box.model && !box.alerts.bad_model) tags.push(tag("faint", "no model"));
  if (box.armed === false) tags.push(tag("faint", "not armed"));
  const phases = new Set(box.targets.map((target) => target.phase).filter(Boolean));
  for (const phase of phases) tags.push(tag("faint", phase));
  if (box.lights === "off") tags.push(tag("faint", "lights off"));
  if (isRecent(box.last_change)) tags.push(tag("faint", "song changed", box.last_change.message));
  setChildren(row.tags, tags);
}

export const isRecent = (change) => change !== null && rig.time - change.time < 24 * 3600;

byId("rows").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const links = [...byId("rows").querySelectorAll("a:not([hidden])")];
  const next = step && links[links.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
  location.replace(next.href);
});
