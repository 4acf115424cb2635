// The page's state, and the queue through which every change of it goes.

import { address, byId, Unreachable } from "/web/page.js";

/** The label of a syllable that is no longer in its file. */
export const NOISE = "";

export const store = {
  state: null, // This is the latest answer of /api/state.
  recordings: [],
  label: null, // The gallery shows this class, or with null the most doubtful of all classes.
  pane: "gallery", // The arrow keys move in this pane.
  selection: new Set(), // Edits act only on these ids, which are all in that pane.
  current: null, // The arrow keys move from this syllable, even if it is not selected.
  anchor: null, // A range starts from this id.
  labelled: [], // Backspace returns to these selections, which were labelled one after another.
  paused: false, // After a key fails, the keys typed ahead would edit the wrong syllables.
};

const renderers = [];
export const onRender = (renderer) => renderers.push(renderer);
export const render = () => store.state && renderers.forEach((renderer) => renderer());

const READING_MS = 3000;
let errorShownMs = Infinity;

export function showMessage(text, style = "faint") {
  errorShownMs = style === "bad" ? performance.now() : Infinity;
  Object.assign(byId("message"), { textContent: text, className: style });
}

export function showError(error) {
  const lost = error instanceof Unreachable;
  showMessage(
    lost ? "songbox review has stopped. Edits that showed as saved are safe." : error.message,
    "bad",
  );
}

let queue = Promise.resolve();
let waiting = 0;

export const isBusy = () => waiting > 0;

/** Tells whether some keys have not yet reached the server. */
export const hasBacklog = () => waiting > 1;

/** Runs a step after all earlier ones, so that each key acts on the result of the one before. */
export function enqueue(step) {
  document.body.ariaBusy = ++waiting > 0;
  queue = queue.then(async () => {
    const slow = setTimeout(() => document.body.classList.add("busy"), 300);
    try {
      await step();
    } catch (error) {
      showError(error);
    }
    clearTimeout(slow);
    document.body.classList.remove("busy");
    render();
    document.body.ariaBusy = --waiting > 0;
  });
}

/** A change of pane clears the selection. */
export function enter(pane) {
  if (pane !== store.pane) select(null);
  store.pane = pane;
}

export function resume() {
  if (store.paused) showMessage("");
  store.paused = false;
}

/** A range follows `ids`, the order in which the syllables are shown. */
export function select(syllable, { range = false, toggle = false } = {}, ids = []) {
  const [from, to] = [ids.indexOf(store.anchor), ids.indexOf(syllable?.id)];
  if (syllable && performance.now() - errorShownMs > READING_MS) showMessage("");
  Object.assign(store, { current: syllable, labelled: [], paused: false });
  if (range && from >= 0) {
    store.selection = new Set(ids.slice(Math.min(from, to), Math.max(from, to) + 1));
    return;
  }
  store.anchor = syllable?.id;
  if (!toggle || !syllable) store.selection = new Set(syllable ? [syllable.id] : []);
  else if (!store.selection.delete(syllable.id)) store.selection.add(syllable.id);
}

export const selectionMode = (event) => ({ range: event.shiftKey, toggle: event.ctrlKey || event.metaKey });

export const className = (label) => (label === NOISE ? "Noise" : label);

export function pictureAddress(recording, start_s, end_s, columns) {
  const gain_db = byId("brightness").value;
  return address("/api/picture", { run: store.state.run, recording, start_s, end_s, columns, gain_db });
}

const LONGEST_PICTURE_S = 3;

/** Returns the address of a picture of at least `windowS` around a syllable, and its margins' widths. */
export function syllablePicture({ recording, onset_s, offset_s }, windowS, pixels) {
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
