// The scrolling spectrogram, with the labels as the daemon gives them.

import { Busy, Unreachable, byId } from "/web/page.js";
import { SongDrawing, themed } from "/web/song.js";
import { poll } from "./polling.js";
import { clock, setText } from "./words.js";

const RATE = 32_000;
const PIXELS_PER_S = 250; // a pixel for each of the daemon's columns
const KEPT_S = 20;
const PAUSE_MS = 200;
const BEHIND_S = 0.3; // the right edge trails the newest strip, so that it can move evenly
const LIVE_MS = 2000;
const FRAME_MS = 30;

const canvas = byId("spectrogram");
let view = null;
let state = "";
let paused = null;
let drawn = { ms: 0, what: "" };

const blank = () => ({
  strips: [],
  marks: new Map(),
  stop: 0,
  edgeS: 0,
  heardMs: 0,
  originTime: 0,
  fault: "",
});

export function setState(boxState) {
  state = boxState;
  showLiveness();
}

export function followSound(box, signal) {
  view = blank();
  setPaused(false);
  const own = view;
  poll({
    path: "/api/strip",
    query: () => ({ box: box.box, after: own.stop }),
    pauseMs: PAUSE_MS,
    signal,
    show: (strip, askedMs) => take(own, strip, askedMs),
    fail: (fault) =>
      (own.fault = fault instanceof Unreachable ? "" : fault instanceof Busy ? "too many pages" : "not live"),
  });
}

async function take(own, strip, askedMs) {
  if (strip.position < own.stop) return void Object.assign(own, blank()); // the box has another input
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
    own.heardMs = askedMs;
  }
  for (const mark of strip.syllables) own.marks.set(mark.onset_sample, mark);
  const oldest = own.stop - KEPT_S * RATE;
  own.strips = own.strips.filter((each) => each.stop > oldest);
  for (const onset of own.marks.keys()) if (onset < oldest) own.marks.delete(onset);
  return strip.picture && strip.position - strip.stop > (RATE * PAUSE_MS) / 1000 ? 0 : PAUSE_MS;
}

function setPaused(isPaused) {
  paused = isPaused ? { ...view, strips: [...view.strips], marks: new Map(view.marks) } : null;
  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  drawn.what = "";
}

function showLiveness() {
  const isFlowing = view && Date.now() - view.heardMs < LIVE_MS;
  const own = paused ? "paused" : isFlowing ? "live" : view?.fault || "waiting";
  const word = state === "listening" ? own : state;
  setText(byId("liveness"), word);
  byId("liveness").className = word === "live" ? "good" : "warn";
  canvas.style.opacity = ["live", "paused"].includes(word) ? "" : 0.6;
}

/** Moves at the speed of time, a little faster or slower to keep its distance, and never past what it has. */
function advance(elapsedS) {
  const newestS = view.stop / RATE;
  const lagS = newestS - BEHIND_S / 2 - view.edgeS;
  view.edgeS = Math.min(
    newestS,
    lagS > 0.45 ? newestS - BEHIND_S : view.edgeS + elapsedS * Math.max(0.5, 1 + lagS),
  );
}

function draw({ strips, marks, edgeS, originTime }) {
  // Counted from a whole second of the clock, so that the ticks fall on its seconds.
  const shiftS = Math.round((originTime % 1) * PIXELS_PER_S) / PIXELS_PER_S;
  const at = (sample) => sample / RATE + shiftS;
  const startS = (Math.round(edgeS * PIXELS_PER_S) - canvas.clientWidth) / PIXELS_PER_S + shiftS;
  const song = new SongDrawing(canvas, startS, PIXELS_PER_S);
  song.shade(startS, startS + song.width / PIXELS_PER_S, themed("raised")); // what was not seen is not silence
  for (const { image, start, stop } of strips)
    if (at(stop) > startS) song.picture(image, at(start), at(stop));
  song.axes((timeS) => (originTime && timeS % 1 === 0 ? clock(Math.floor(originTime) + timeS) : ""));
  const firstHeard = strips[0]?.start ?? Infinity;
  for (const mark of marks.values()) {
    const [onsetS, offsetS] = [at(mark.onset_sample), at(mark.offset_sample)];
    if (offsetS < startS || mark.offset_sample < firstHeard) continue;
    if (mark.masked) song.shade(onsetS, offsetS, "#ffffff30");
    song.syllable(onsetS, offsetS, mark.label);
    if (mark.trial) flag(song, (onsetS + offsetS) / 2, mark.trial === "catch");
  }
}

/** A triangle below a syllable that triggered a target; hollow for a catch trial. */
function flag(song, timeS, isCatch) {
  const { pen, top } = song;
  const triangle = new Path2D(`M ${song.x(timeS)} ${top + 2} l 6 10 h -12 z`);
  Object.assign(pen, {
    fillStyle: themed(isCatch ? "night" : "ink"),
    strokeStyle: themed("ink"),
    lineWidth: 1.5,
  });
  pen.fill(triangle);
  pen.stroke(triangle);
}

function frame(nowMs) {
  requestAnimationFrame(frame);
  if (!view || nowMs - drawn.ms < FRAME_MS) return;
  advance((nowMs - drawn.ms) / 1000);
  showLiveness();
  const shown = paused ?? view;
  const what = [
    shown.edgeS,
    shown.marks.size,
    shown.strips.length,
    canvas.clientWidth,
    canvas.clientHeight,
  ].join();
  if (what !== drawn.what) draw(shown);
  drawn = { ms: nowMs, what };
}

byId("pause").addEventListener("click", () => setPaused(!paused));
requestAnimationFrame(frame);
