// Starts the page, and keeps its header and footer current.

import { byId, counted, element, get, post, Unreachable } from "/web/page.js";
import { classes, classOf, isSyllable, showClasses } from "./classes.js";
import { listenForCommands } from "./commands.js";
import { showGallery } from "./gallery.js";
import { follow, openClass, openRecording, pickInGallery, playSelection } from "./moves.js";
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
  gallery:
    "Press a class’s letter to move the selection there · Shift selects several · PageDown: next class",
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
  byId("hint").textContent = HINTS[store.pane];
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
  showGallery((syllable, event) => enqueue(() => pickInGallery(syllable, howPicked(event))));
  showSong();
  followPointer();
  listenForCommands();
  onChange("order", () => openClass(store.label));
  onChange("recording", openRecording);
  onChange("brightness", () => {});
  for (const id of ["tiles", "song"]) byId(id).addEventListener("dblclick", () => enqueue(playSelection));
  // Someone who comes back from another program may have changed a file there.
  window.addEventListener("focus", () => enqueue(async () => follow(await post("/api/refresh", {}))));
  window.addEventListener("beforeunload", (event) => hasBacklog() && event.preventDefault());

  const wanted = new URLSearchParams(location.hash.slice(1)).get("class");
  paint();
  await openClass(classOf(wanted) ? wanted : (classes()[0]?.label ?? null));
  say("Every edit is saved at once, and the originals are kept.");
  poll();
});
