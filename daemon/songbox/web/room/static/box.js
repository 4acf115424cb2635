// The chosen box: its summary, its messages and its panes.

import { byId, element, number, plural, setChildren, setText, span } from "/web/page.js";
import { followBouts } from "./bouts.js";
import { followExperiment } from "./experiment.js";
import { followHours } from "./hours.js";
import { isRecent, stateOf, total } from "./rows.js";
import { followSound, setState } from "./spectrogram.js";
import { followSyntax } from "./syntax.js";
import { NO_MODEL, formatMoment, percent, showNotice, capitalise } from "./text.js";

let following = { key: null, control: new AbortController() };

export function showBox(run, box, isStale) {
  // After a restart, or with another bird, model or targets, everything that was drawn is out of date.
  const key = box ? JSON.stringify([run, box.box, box.bird, box.model, Object.keys(box.triggers)]) : null;
  byId("box").hidden = !box;
  if (key !== following.key) {
    following.control.abort();
    following = { key, control: new AbortController() };
    if (box) follow(box, following.control.signal);
  }
  if (!box) return;
  setState(isStale ? "not live" : stateOf(box));
  setText(byId("box-name"), `${box.box} · ${box.bird}`);
  setText(byId("facts"), facts(box).join(" · "));
  setChildren(byId("messages"), messages(box));
  setChildren(byId("targets"), Object.entries(box.triggers).map((each) => targetLine(each, box)));
}

function follow(box, signal) {
  followSound(box, signal);
  followBouts(box, signal);
  setText(byId("syntax-note"), "");
  showNotice(byId("syntax"), box.model ? "Reading…" : NO_MODEL);
  showNotice(byId("hours"), "Reading…");
  if (box.model) followSyntax(box, signal);
  followHours(box, signal);
  followExperiment(box, Object.keys(box.triggers), signal);
}

function facts(box) {
  const song = box.last_song_time ? `last song ${formatMoment(box.last_song_time)}` : "no song yet";
  if (box.confidence === null) return [song];
  return [song, `confidence ${box.confidence.toFixed(2)}`, `${percent(box.unknown_share)} unknown`];
}

function messages(box) {
  const line = (className, text) => element("p", { className }, capitalise(text));
  const change = box.last_change;
  return [
    ...(box.detail ? [line("bad", box.detail)] : []),
    ...Object.values(box.alerts).map((message) => line("warn", message)),
    ...(isRecent(change) ? [line("faint", `${formatMoment(change.time)}: ${change.message}`)] : []),
  ];
}

function targetLine([name, outcomes], box) {
  const state = box.targets.find((target) => target.name === name)?.message;
  const parts = Object.entries(outcomes)
    .sort()
    .map(([outcome, count]) => `${number(count)} ${outcome}`);
  const text = `${plural(total(outcomes), "trigger")} since the start${parts.length ? ": " : ""}${parts.join(", ")}`;
  return element("p", {}, element("b", {}, name), state ? span("", capitalise(state)) : null, span("faint", text));
}
