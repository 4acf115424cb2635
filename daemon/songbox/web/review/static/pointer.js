// In the song view, a click selects, dragging a boundary moves it, and dragging across a gap adds a syllable.

import { UNKNOWN } from "/web/labels.js";
import { byId, clamp } from "/web/page.js";
import { add, move, freeInterval, MIN_DURATION_S } from "./edits.js";
import { songIds } from "./navigation.js";
import { durationS, redraw, scrollTo, song, spanS, zoom } from "./song.js";
import { enqueue, enter, selectionMode, select } from "./store.js";

const GRIP_PX = 5;
const CLICK_PX = 3;

const canvas = byId("song");
let press = null;

const timeAt = (event) => song.startS + event.offsetX / song.pixelsPerS;

/** Finds the syllable at a time, and its boundary if that is near. */
function hitTest(timeS) {
  const gripS = GRIP_PX / song.pixelsPerS;
  const within = (margin) => (own) => own.onset_s - margin <= timeS && timeS <= own.offset_s + margin;
  const syllable = song.syllables.find(within(0)) ?? song.syllables.find(within(gripS));
  if (!syllable) return {};
  // A narrow syllable keeps a middle to click on.
  const insideS = Math.min(gripS, (syllable.offset_s - syllable.onset_s) / 3);
  if (timeS < syllable.onset_s + insideS) return { syllable, edge: "onset_s" };
  return timeS > syllable.offset_s - insideS ? { syllable, edge: "offset_s" } : { syllable };
}

function dragged({ syllable, edge, timeS: fromS }, toS) {
  if (!syllable) {
    const endS = clamp(toS, ...freeInterval({ onset_s: fromS, offset_s: fromS }));
    return { onset_s: Math.min(fromS, endS), offset_s: Math.max(fromS, endS), label: UNKNOWN };
  }
  const [lowS, highS] = freeInterval(syllable);
  const limits =
    edge === "onset_s"
      ? [lowS, syllable.offset_s - MIN_DURATION_S]
      : [syllable.onset_s + MIN_DURATION_S, highS];
  return { ...syllable, [edge]: clamp(toS, ...limits) };
}

function onDown(event) {
  if (event.button !== 0 || timeAt(event) > durationS()) return;
  press = { recording: song.recording, x: event.offsetX, timeS: timeAt(event), ...hitTest(timeAt(event)) };
  canvas.setPointerCapture(event.pointerId);
}

function onMove(event) {
  if (!press) {
    const { syllable, edge } = hitTest(timeAt(event));
    canvas.style.cursor = edge ? "ew-resize" : syllable ? "pointer" : "crosshair";
  } else if (
    (press.edge || !press.syllable) &&
    (song.draft || Math.abs(event.offsetX - press.x) > CLICK_PX)
  ) {
    song.draft = dragged(press, timeAt(event));
    redraw();
  }
}

function onUp(event) {
  if (!press) return;
  const [{ recording, syllable, edge }, { draft }] = [press, song];
  press = null;
  enqueue(async () => {
    enter("song");
    try {
      if (draft && syllable) await move(syllable, edge, draft[edge]);
      else if (draft) await add(recording, draft.onset_s, draft.offset_s);
      else
        select(song.syllables.find(({ id }) => id === syllable?.id) ?? null, selectionMode(event), songIds());
    } finally {
      song.draft = null;
    }
  });
}

function onWheel(event) {
  event.preventDefault();
  if (event.ctrlKey || event.metaKey) zoom(2 ** (-event.deltaY / 300), timeAt(event));
  else scrollTo(song.startS + (event.deltaX + event.deltaY) / song.pixelsPerS);
}

function onOverview(event) {
  if (event.buttons !== 1) return;
  event.target.setPointerCapture(event.pointerId);
  scrollTo((event.offsetX / event.target.clientWidth) * durationS() - spanS() / 2);
}

export function followPointer() {
  canvas.addEventListener("pointerdown", onDown);
  canvas.addEventListener("pointermove", onMove);
  canvas.addEventListener("pointerup", onUp);
  canvas.addEventListener("pointercancel", () => (press = song.draft = null));
  canvas.addEventListener("wheel", onWheel, { passive: false });
  for (const type of ["pointerdown", "pointermove"]) byId("overview").addEventListener(type, onOverview);
}
