// The song view: a window on one recording, with the whole of it as a strip below.

import { colourOf } from "/web/labels.js";
import { byId, clamp, get } from "/web/page.js";
import { resetCanvas, SongDrawing, themeColour } from "/web/drawing.js";
import { NOISE, onRender, pictureAddress, store } from "./store.js";

const TILE_COLUMNS = 512;
const KEPT_TILES = 120;
const MARGIN_PX = 60;

const canvas = byId("song");
const images = new Map();
let frame = null;

export const song = {
  recording: 0,
  syllables: [], // These are in time order, without the noise.
  noise: [],
  unlabelled: [], // Nobody has labelled these intervals yet.
  startS: 0,
  pixelsPerS: 600,
  draft: null, // This is the syllable that is being dragged.
  playheadS: null,
};

export const durationS = () => store.recordings[song.recording].duration_s;
export const spanS = () => canvas.clientWidth / song.pixelsPerS;

export async function load(recording) {
  const found = await get("/api/song", { recording });
  song.syllables = found.syllables.filter(({ label }) => label !== NOISE);
  song.noise = found.syllables.filter(({ label }) => label === NOISE);
  song.unlabelled = found.unlabelled;
  song.recording = recording;
}

/** Returns the ids of the visible syllables and noise. */
export function visible() {
  const inSight = ({ onset_s, offset_s }) => offset_s > song.startS && onset_s < song.startS + spanS();
  return [...song.syllables, ...song.noise].filter(inSight).map(({ id }) => id);
}

export function scrollTo(startS) {
  song.startS = clamp(startS, 0, Math.max(0, durationS() - spanS()));
  redraw();
}

/** Zooms about a time, which stays where it is on the screen. */
export function zoom(factor, aboutS) {
  const before = song.pixelsPerS;
  song.pixelsPerS = clamp(before * factor, 40, 5000);
  scrollTo(aboutS - ((aboutS - song.startS) * before) / song.pixelsPerS);
}

/** Brings a syllable to the middle: `always`, or only if it is out of sight. */
export async function reveal({ recording, onset_s, offset_s }, always) {
  const elsewhere = recording !== song.recording;
  if (elsewhere) await load(recording);
  const marginS = MARGIN_PX / song.pixelsPerS;
  const hidden = onset_s < song.startS + marginS || offset_s > song.startS + spanS() - marginS;
  if (always || elsewhere || hidden)
    scrollTo(Math.min(onset_s - marginS, (onset_s + offset_s - spanS()) / 2));
}

function image(src) {
  const found = images.get(src) ?? Object.assign(new Image(), { src, onload: redraw });
  images.delete(src); // A Map keeps its order, so its first image is the least recently used.
  images.set(src, found);
  if (images.size > KEPT_TILES) images.delete(images.keys().next().value);
  return found;
}

function drawSong() {
  const drawing = new SongDrawing(canvas, song.startS, song.pixelsPerS);
  const endS = song.startS + spanS();
  const tileS = TILE_COLUMNS / 2 ** Math.ceil(Math.log2(song.pixelsPerS));
  for (let tile = Math.floor(song.startS / tileS); tile * tileS < Math.min(endS, durationS()); tile++) {
    const [fromS, toS] = [tile * tileS, (tile + 1) * tileS];
    const picture = image(pictureAddress(song.recording, fromS, toS, TILE_COLUMNS));
    if (picture.naturalWidth) drawing.picture(picture, fromS, toS);
  }
  if (durationS() < endS) drawing.shade(durationS(), endS, themeColour("page"));
  for (const [fromS, toS] of song.unlabelled) {
    drawing.shade(fromS, toS, "#a9a9b840");
    drawing.note(fromS, toS, "Not labelled yet: training ignores this stretch");
  }
  drawing.axes();

  const others = song.syllables.filter(({ id }) => id !== song.draft?.id);
  for (const syllable of [...others, ...song.noise, ...(song.draft ? [song.draft] : [])]) {
    const { id, onset_s, offset_s, label } = syllable;
    if (offset_s < song.startS || onset_s > endS) continue;
    if (label !== NOISE) drawing.syllable(onset_s, offset_s, label);
    if (store.selection.has(id) || syllable === song.draft) {
      drawing.shade(onset_s, offset_s, "#6cc4ff26");
      for (const timeS of [onset_s, offset_s]) drawing.line(timeS, themeColour("accent"), 2);
    }
  }
  if (song.playheadS !== null) drawing.line(song.playheadS, "white", 2);
}

function drawOverview() {
  const strip = byId("overview");
  const ctx = resetCanvas(strip);
  const scale = strip.clientWidth / durationS();
  let drawnTo = -1;
  for (const { onset_s, offset_s, label } of song.syllables) {
    if (offset_s * scale < drawnTo) continue; // A long file has many syllables per pixel.
    const width = Math.max(1, (offset_s - onset_s) * scale);
    ctx.fillStyle = colourOf(label);
    ctx.fillRect(onset_s * scale, 6, width, 6);
    drawnTo = onset_s * scale + width;
  }
  ctx.strokeStyle = themeColour("text");
  ctx.strokeRect(song.startS * scale + 0.5, 1.5, Math.min(spanS(), durationS()) * scale - 1, 15);
}

export function redraw() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    drawSong();
    drawOverview();
  });
}

export function showSong() {
  onRender(() => {
    byId("recording").selectedIndex = song.recording;
    const { current, recordings } = store;
    const picked = current ? `, at ${current.onset_s.toFixed(3)} s` : "";
    canvas.ariaLabel = `Spectrogram of ${recordings[song.recording].name}${picked}`;
    redraw();
  });
  new ResizeObserver(redraw).observe(canvas);
}
