// What the page knows, and the one queue in which it changes.

import { address, byId, Unreachable } from "/web/page.js";

/** The label of a syllable that is no longer in its file. */
export const NOISE = "";

export const store = {
  state: null, // the server's latest summary
  recordings: [],
  label: null, // the class in the gallery, or null for the most doubtful of all classes
  pane: "gallery", // where the arrow keys move
  selection: new Set(), // ids of syllables in that pane; edits act on these alone
  current: null, // the syllable that the arrow keys move from, selected or not
  anchor: null, // the id that a range starts from
  labelled: [], // the selections that were labelled one after another, for Backspace
  paused: false, // after a key that failed: those typed ahead would land on the wrong syllables
};

const painters = [];
export const onPaint = (painter) => painters.push(painter);
export const paint = () => store.state && painters.forEach((painter) => painter());

const READING_MS = 3000;
let complainedAt = Infinity;

export function say(text, tone = "faint") {
  complainedAt = tone === "bad" ? performance.now() : Infinity;
  Object.assign(byId("message"), { textContent: text, className: tone });
}

export function complain(error) {
  const lost = error instanceof Unreachable;
  say(lost ? "songbox review has stopped. Edits that showed as saved are safe." : error.message, "bad");
}

let queue = Promise.resolve();
let waiting = 0;

export const isBusy = () => waiting > 0;

/** Whether there are keys that the server has not yet heard of. */
export const hasBacklog = () => waiting > 1;

/** Runs a step after all earlier ones, so that a quick typist's keys each act on what the last one left. */
export function enqueue(step) {
  document.body.ariaBusy = ++waiting > 0;
  queue = queue.then(async () => {
    const slow = setTimeout(() => document.body.classList.add("busy"), 300);
    try {
      await step();
    } catch (error) {
      complain(error);
    }
    clearTimeout(slow);
    document.body.classList.remove("busy");
    paint();
    document.body.ariaBusy = --waiting > 0;
  });
}

/** Moves to a pane. What was selected in the other does not come along. */
export function enter(pane) {
  if (pane !== store.pane) select(null);
  store.pane = pane;
}

export function resume() {
  if (store.paused) say("");
  store.paused = false;
}

/** Picks a syllable. `ids` is the order on show, which a range follows. */
export function select(syllable, { range = false, toggle = false } = {}, ids = []) {
  const [from, to] = [ids.indexOf(store.anchor), ids.indexOf(syllable?.id)];
  if (syllable && performance.now() - complainedAt > READING_MS) say("");
  Object.assign(store, { current: syllable, labelled: [], paused: false });
  if (range && from >= 0) {
    store.selection = new Set(ids.slice(Math.min(from, to), Math.max(from, to) + 1));
    return;
  }
  store.anchor = syllable?.id;
  if (!toggle || !syllable) store.selection = new Set(syllable ? [syllable.id] : []);
  else if (!store.selection.delete(syllable.id)) store.selection.add(syllable.id);
}

export const howPicked = (event) => ({ range: event.shiftKey, toggle: event.ctrlKey || event.metaKey });

export const className = (label) => (label === NOISE ? "Noise" : label);

export function pictureAddress(recording, start_s, end_s, columns) {
  const gain_db = byId("brightness").value;
  return address("/api/picture", { run: store.state.run, recording, start_s, end_s, columns, gain_db });
}

const LONGEST_PICTURE_S = 3;

/** A picture of `windowS` around a syllable, or of more if it needs it, and the margins' widths. */
export function portrait({ recording, onset_s, offset_s }, windowS, pixels) {
  const spanS = Math.min(LONGEST_PICTURE_S, Math.max(windowS, (offset_s - onset_s) * 1.08));
  const startS = Math.min(onset_s, (onset_s + offset_s - spanS) / 2);
  const columns = Math.round(pixels * Math.min(2, devicePixelRatio));
  const share = (seconds) => `${(100 * Math.max(0, seconds)) / spanS}%`;
  return {
    src: pictureAddress(recording, startS, startS + spanS, columns),
    before: share(onset_s - startS),
    after: share(startS + spanS - offset_s),
  };
}
