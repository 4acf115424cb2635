// Starts the page, and keeps its header and footer current.

import { byId, counted, element, get, post, Unreachable } from "/web/page.js";
import { classes, classOf, isSyllable, showClasses } from "./classes.js";
import { showGallery } from "./gallery.js";
import { listenForCommands } from "./keyboard.js";
import { follow, openClass, pickInGallery, playSelection, showClass, showRecording } from "./moves.js";
import { followPointer } from "./pointer.js";
import { load, showSong } from "./song.js";
import {
  complain,
  enqueue,
  hasBacklog,
  howPicked,
  isBusy,
  NOISE,
  onPaint,
  paint,
  say,
  store,
} from "./store.js";

const POLL_MS = 1000;
const HINTS = {
  paused: "Keys that edit are paused until Esc",
  gallery: "A class’s letter relabels · Enter: type a label · Shift selects several · PageDown: next class",
  song: "Drag a boundary to move it, or across a gap to add · Wheel scrolls, with Ctrl zooms · Tab: gallery",
};

function paintFrame() {
  const { name, problems } = store.state;
  const all = classes();
  const total = all.reduce((sum, { label, count }) => sum + (label === NOISE ? 0 : count), 0);
  document.title = `${name} · songbox review`;
  byId("folder").textContent = name;
  byId("totals").textContent = [
    counted(total, "syllable"),
    counted(all.filter(({ label }) => isSyllable(label)).length, "class", "classes"),
    counted(store.recordings.length, "recording"),
  ].join(" · ");
  Object.assign(byId("problems"), {
    hidden: !problems.length,
    textContent: counted(problems.length, "problem"),
  });
  byId("problem-list").replaceChildren(...problems.map((problem) => element("li", {}, problem)));
  byId("selected").textContent = `${store.selection.size.toLocaleString("en")} selected`;
  byId("hint").textContent = HINTS[store.paused ? "paused" : store.pane];
  document.body.classList.toggle("paused", store.paused);
  for (const pane of ["gallery", "song"])
    byId(`${pane}-pane`).classList.toggle("active", store.pane === pane);
}

function onChange(id, step) {
  byId(id).addEventListener("change", ({ target }) => {
    target.blur(); // back to the page's own keys
    const place = target.selectedIndex;
    enqueue(() => step(place));
  });
}

async function poll() {
  let lost = false;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, store.state.measured < 1 ? POLL_MS / 4 : POLL_MS));
    // Nothing may change under a question that is being answered.
    if (document.hidden || isBusy() || byId("prompt").open) continue;
    try {
      const news = JSON.stringify(await get("/api/state")) !== JSON.stringify(store.state);
      if (news) enqueue(async () => follow(await get("/api/state")));
      if (lost) say("");
      lost = false;
    } catch (error) {
      lost = error instanceof Unreachable;
      complain(error);
    }
  }
}

enqueue(async () => {
  [store.state, store.recordings] = await Promise.all([post("/api/refresh", {}), get("/api/recordings")]);
  for (const { name } of store.recordings) byId("recording").append(element("option", {}, name));
  await load(0);

  onPaint(paintFrame);
  showClasses((label) => enqueue(() => openClass(label)));
  // The second half of a double click may land on a tile that a dialog has just uncovered.
  showGallery((id, event) => event.detail > 1 || enqueue(() => pickInGallery(id, howPicked(event))));
  showSong();
  followPointer();
  listenForCommands();
  // A list can change as it closes with Esc, so neither of these selects a syllable.
  onChange("order", () => showClass(store.label));
  onChange("recording", showRecording);
  onChange("brightness", () => {});
  for (const id of ["tiles", "song"]) byId(id).addEventListener("dblclick", () => enqueue(playSelection));
  // Someone who comes back from another program may have changed a file there.
  window.addEventListener("focus", () => enqueue(async () => follow(await post("/api/refresh", {}))));
  window.addEventListener("beforeunload", (event) => hasBacklog() && event.preventDefault());

  const place = new URLSearchParams(location.hash.slice(1));
  const wanted = classOf(place.get("class")) ?? classes()[0];
  paint();
  await openClass(wanted && !place.has("doubtful") ? wanted.label : null);
  say("Every edit is saved at once, and the originals are kept.");
  poll();
});
