// The scrolling spectrogram, with the daemon's labels.

import { Busy, Unreachable, byId, setText } from "/web/page.js";
import { SongDrawing, themeColour } from "/web/drawing.js";
import { poll } from "/web/polling.js";
import { clock } from "./text.js";

const RATE = 32_000;
const PIXELS_PER_S = 250; // Each of the daemon's columns is one pixel.
const KEPT_S = 20;
const PAUSE_MS = 200;
const LAG_S = 0.3; // The right edge lags the newest strip, so that it can move evenly.
const LIVE_MS = 2000;
const FRAME_MS = 30;

const canvas = byId("spectrogram");
let view = null;
let state = "";
let paused = null;
let drawn = { ms: 0, key: "" };

const emptyView = () => ({
  strips: [],
  syllables: new Map(),
  stop: 0,
  edgeS: 0,
  receivedMs: 0,
  originTime: 0,
  fault: "",
});

export function setState(boxState) {
  state = boxState;
  showLiveness();
}

export function followSound(box, signal) {
  view = emptyView();
  setPaused(false);
  const own = view;
  poll("/api/strip", {
    query: () => ({ box: box.box, after: own.stop }),
    pauseMs: PAUSE_MS,
    signal,
    show: (strip, askedMs) => addStrip(own, strip, askedMs),
    fail: (fault) =>
      (own.fault = fault instanceof Unreachable ? "" : fault instanceof Busy ? "too many pages" : "not live"),
  });
}

async function addStrip(own, strip, askedMs) {
  if (strip.position < own.stop) return void Object.assign(own, emptyView()); // The input is new.
  Object.assign(own, {
    stop: strip.stop > strip.start ? strip.stop : own.stop,
    originTime: strip.origin_time,
    fault: "",
  });
  if (strip.picture) {
    const png = Uint8Array.from(atob(strip.picture), (letter) => letter.charCodeAt(0));
    own.strips.push({
      image: await createImageBitmap(new Blob([png])),
      start: strip.start,
      stop: strip.stop,
    });
    own.receivedMs = askedMs;
  }
  for (const syllable of strip.syllables) own.syllables.set(syllable.onset_sample, syllable);
  const oldest = own.stop - KEPT_S * RATE;
  own.strips = own.strips.filter((each) => each.stop > oldest);
  for (const onset of own.syllables.keys()) if (onset < oldest) own.syllables.delete(onset);
  return strip.picture && strip.position - strip.stop > (RATE * PAUSE_MS) / 1000 ? 0 : PAUSE_MS;
}

function setPaused(isPaused) {
  paused = isPaused ? { ...view, strips: [...view.strips], syllables: new Map(view.syllables) } : null;
  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  drawn.key = "";
}

function showLiveness() {
  const isLive = view && Date.now() - view.receivedMs < LIVE_MS;
  const own = paused ? "paused" : isLive ? "live" : view?.fault || "waiting";
  const word = state === "listening" ? own : state;
  setText(byId("liveness"), word);
  byId("liveness").className = word === "live" ? "good" : "warn";
  canvas.style.opacity = ["live", "paused"].includes(word) ? "" : 0.6;
}

/** Scrolls in real time, a little faster or slower to keep the lag even, and never past the newest strip. */
function advance(elapsedS) {
  const newestS = view.stop / RATE;
  const lagS = newestS - LAG_S / 2 - view.edgeS;
  view.edgeS = Math.min(
    newestS,
    lagS > 0.45 ? newestS - LAG_S : view.edgeS + elapsedS * Math.max(0.5, 1 + lagS),
  );
}

function draw({ strips, syllables, edgeS, originTime }) {
  // Times count from a whole second of the clock, so that the ticks fall on whole seconds.
  const shiftS = Math.round((originTime % 1) * PIXELS_PER_S) / PIXELS_PER_S;
  const at = (sample) => sample / RATE + shiftS;
  const startS = (Math.round(edgeS * PIXELS_PER_S) - canvas.clientWidth) / PIXELS_PER_S + shiftS;
  const song = new SongDrawing(canvas, startS, PIXELS_PER_S);
  // Time that the page did not receive must not look like silence.
  song.shade(startS, startS + song.width / PIXELS_PER_S, themeColour("raised"));
  for (const { image, start, stop } of strips)
    if (at(stop) > startS) song.picture(image, at(start), at(stop));
  song.axes((timeS) => (originTime && timeS % 1 === 0 ? clock(Math.floor(originTime) + timeS) : ""));
  const firstSample = strips[0]?.start ?? Infinity;
  for (const syllable of syllables.values()) {
    const [onsetS, offsetS] = [at(syllable.onset_sample), at(syllable.offset_sample)];
    if (offsetS < startS || syllable.offset_sample < firstSample) continue;
    if (syllable.masked) song.shade(onsetS, offsetS, "#ffffff30");
    song.syllable(onsetS, offsetS, syllable.label);
    if (syllable.trial) drawTrigger(song, (onsetS + offsetS) / 2, syllable.trial === "catch");
  }
}

/** Draws a triangle below a syllable that triggered a target. It is hollow for a catch trial. */
function drawTrigger(song, timeS, isCatch) {
  const { ctx, top } = song;
  const triangle = new Path2D(`M ${song.x(timeS)} ${top + 2} l 6 10 h -12 z`);
  Object.assign(ctx, {
    fillStyle: themeColour(isCatch ? "silence" : "text"),
    strokeStyle: themeColour("text"),
    lineWidth: 1.5,
  });
  ctx.fill(triangle);
  ctx.stroke(triangle);
}

function frame(nowMs) {
  requestAnimationFrame(frame);
  if (!view || nowMs - drawn.ms < FRAME_MS) return;
  advance((nowMs - drawn.ms) / 1000);
  showLiveness();
  const shown = paused ?? view;
  const key = [
    shown.edgeS,
    shown.syllables.size,
    shown.strips.length,
    canvas.clientWidth,
    canvas.clientHeight,
  ].join();
  if (key !== drawn.key) draw(shown);
  drawn = { ms: nowMs, key };
}

byId("pause").addEventListener("click", () => setPaused(!paused));
requestAnimationFrame(frame);
