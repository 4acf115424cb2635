// One class, or the most doubtful of all classes, as a grid of spectrograms. Only visible tiles exist.

import { chip } from "/web/labels.js";
import { byId, clamp, element, get, span } from "/web/page.js";
import { className, showError, onRender, syllablePicture, store } from "./store.js";

const PIXELS_PER_S = 800;
const TILE_HEIGHT = 124;
const GAP = 8;
const DOUBTFUL = 0.8;

const scroller = byId("gallery");
const grid = byId("tiles");
let windowS = 0.1;
let ranks = new Map(); // This keeps the order from when the class was opened.
let syllables = new Map(); // This caches the fetched syllables by id.
let tiles = new Map();
let doubtful = new Map(); // This has the label that each doubtful id had when it was chosen.
const recalled = new Set();
let pick = () => {};

export let ids = [];

const lookUp = (wanted) => (wanted.length ? get("/api/syllables", { ids: wanted.join(",") }) : []);

/** The most doubtful are chosen once. Each then stays until it is confirmed or relabelled. */
async function fetchMembers(reorder) {
  if (store.label !== null) return get("/api/class", { label: store.label, order: byId("order").value });
  if (reorder) {
    const found = await get("/api/doubtful");
    doubtful = new Map((await lookUp(found.ids)).map(({ id, label }) => [id, label]));
    return found;
  }
  const left = (await lookUp([...doubtful.keys()])).filter(
    (own) => !own.confirmed && own.label === doubtful.get(own.id),
  );
  return { ids: left.map(({ id }) => id) };
}

/** Fetches what is open. Unless `reorder`, tiles keep their order, so that an edit does not shuffle them. */
export async function load(reorder) {
  const found = await fetchMembers(reorder);
  syllables = new Map();
  // A new member goes first, unless the tiles are in time order.
  const isTimeOrder = store.label !== null && byId("order").value === "time";
  if (reorder || (isTimeOrder && found.ids.some((id) => !ranks.has(id))))
    ranks = new Map(found.ids.map((id, rank) => [id, rank]));
  if (reorder) {
    windowS = clamp(found.long_s * 1.15 + 0.03, 0.11, 0.6);
    scroller.scrollTop = 0;
    recalled.clear();
  }
  ids = [...new Set([...found.ids, ...recalled])].sort((a, b) => (ranks.get(a) ?? -1) - (ranks.get(b) ?? -1));
  grid.style.height = `${layout().height}px`;
  await fetchSyllables(idsToDraw());
}

/** Shows again, at their old positions, syllables that were labelled out of the gallery. */
export async function recall(wanted) {
  for (const id of wanted) recalled.add(id);
  await load(false);
}

/** Hides these recalled syllables again, or else all of them. */
export async function dismiss(done = [...recalled]) {
  if (done.filter((id) => recalled.delete(id)).length) await load(false);
}

export function layout() {
  const width = Math.round(Math.min(windowS * PIXELS_PER_S, 280));
  const columns = Math.max(1, Math.floor(grid.clientWidth / (width + GAP)));
  const height = Math.ceil(ids.length / columns) * (TILE_HEIGHT + GAP);
  return { width, columns, height, step: grid.clientWidth / columns };
}

function rowsToDraw() {
  const first = Math.floor(scroller.scrollTop / (TILE_HEIGHT + GAP));
  return [Math.max(0, first - 1), first + Math.ceil(scroller.clientHeight / (TILE_HEIGHT + GAP)) + 1];
}

const idsToDraw = () => ids.slice(...rowsToDraw().map((row) => row * layout().columns));

/** Returns the ids of the tiles whose middles can be seen. */
export function visible() {
  const rowAt = (y) => Math.max(0, Math.ceil((y - TILE_HEIGHT / 2) / (TILE_HEIGHT + GAP)));
  const first = rowAt(scroller.scrollTop);
  const end = Math.max(first + 1, rowAt(scroller.scrollTop + scroller.clientHeight));
  return ids.slice(first * layout().columns, end * layout().columns);
}

async function fetchSyllables(wanted) {
  const known = syllables; // An answer that arrives after an edit goes into the discarded map.
  const missing = wanted.filter((id) => !known.has(id));
  const found = await lookUp(missing);
  for (const syllable of found) known.set(syllable.id, syllable);
  return found.length > 0;
}

/** Scrolls to a position in the grid, and returns its syllable or null. */
export async function reveal(position) {
  if (ids[position] === undefined) return null;
  const top = Math.floor(position / layout().columns) * (TILE_HEIGHT + GAP);
  scroller.scrollTop = clamp(scroller.scrollTop, top + TILE_HEIGHT + GAP - scroller.clientHeight, top);
  await fetchSyllables([ids[position]]);
  return syllables.get(ids[position]) ?? null;
}

function makeTile(syllable, { src, before, after }) {
  const { onset_s, offset_s, label, confidence, confirmed, hint } = syllable;
  const outside = (side, width) => element("div", { className: `outside ${side}`, style: { width } });
  const style = confidence < DOUBTFUL ? "warn" : "faint";
  const caption = element(
    "div",
    { className: "caption faint" },
    span("", `${Math.round((offset_s - onset_s) * 1000)} ms`),
    confirmed && element("span", { className: "good", title: "Confirmed" }, "✓"),
    !confirmed &&
      confidence !== null &&
      element("span", { className: style, title: "Confidence" }, `${Math.floor(confidence * 100)}%`),
  );
  const hintChip = hint !== null && chip(hint, `like ${hint}`);
  if (hintChip) hintChip.classList.add("hint");
  const labelChip = label !== store.label && chip(label, className(label));
  if (labelChip) labelChip.classList.add("label");
  const title = `${store.recordings[syllable.recording].name}, ${onset_s.toFixed(3)} s`;
  return element(
    "div",
    { className: "tile", role: "option", title, onclick: (event) => pick(syllable.id, event) },
    element("img", { src, alt: "" }),
    outside("before", before),
    outside("after", after),
    hintChip,
    labelChip,
    caption,
  );
}

function draw() {
  const { width, columns, height, step } = layout();
  grid.style.height = `${height}px`;
  const first = rowsToDraw()[0] * columns;
  const kept = new Map();
  idsToDraw().forEach((id, index) => {
    const syllable = syllables.get(id);
    if (!syllable) return;
    const picture = syllablePicture(syllable, windowS, width);
    const key = JSON.stringify([syllable, picture.src, store.label]);
    const tile = tiles.get(key) ?? grid.appendChild(makeTile(syllable, picture));
    tile.style.left = `${Math.round((index % columns) * step)}px`;
    tile.style.top = `${Math.floor((first + index) / columns) * (TILE_HEIGHT + GAP)}px`;
    tile.style.width = `${width}px`;
    tile.ariaPosInSet = first + index + 1;
    tile.ariaSelected = store.selection.has(id);
    tile.classList.toggle("current", id === store.current?.id && store.selection.size > 1);
    kept.set(key, tile);
  });
  for (const [key, tile] of tiles) if (!kept.has(key)) tile.remove();
  tiles = kept;
}

let fetching = false;

/** Draws, and fetches what has come into sight, one request at a time however fast the scrolling. */
async function refresh() {
  draw();
  if (fetching) return;
  fetching = true;
  const fetched = await fetchSyllables(idsToDraw()).catch(showError);
  fetching = false;
  if (fetched) await refresh();
}

/** `onPick` is called with the syllable's id and the event when a tile is clicked. */
export function showGallery(onPick) {
  pick = onPick;
  onRender(refresh);
  scroller.addEventListener("scroll", refresh);
  new ResizeObserver(refresh).observe(scroller);
}
