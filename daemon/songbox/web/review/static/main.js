// Starts the page, and keeps its header and footer current.

import { byId, element, get, number, plural, post, Unreachable } from "/web/page.js";
import { poll } from "/web/polling.js";
import { listBirds, showBird } from "./birds.js";
import { classes, classOf, isClass, showClasses } from "./classes.js";
import { showGallery } from "./gallery.js";
import { listenForCommands } from "./keyboard.js";
import {
  showOutsideChanges,
  openClass,
  pickInGallery,
  playSelection,
  showClass,
  showRecording,
} from "./navigation.js";
import { followPointer } from "./pointer.js";
import { load, showSong } from "./song.js";
import {
  showError,
  enqueue,
  hasBacklog,
  selectionMode,
  isBusy,
  NOISE,
  onRender,
  render,
  showMessage,
  store,
} from "./store.js";

const POLL_MS = 1000;
const HINTS = {
  paused: "Keys that edit are paused until Esc",
  gallery: "A class’s letter relabels · Enter: type a label · Shift selects several · PageDown: next class",
  song: "Drag a boundary to move it, or across a gap to add · Wheel scrolls, with Ctrl zooms · Tab: gallery",
};

function renderBars() {
  const { name, problems } = store.state;
  const all = classes();
  const total = all.reduce((sum, { label, count }) => sum + (label === NOISE ? 0 : count), 0);
  document.title = `${name} · songbox review`;
  byId("folder").textContent = name;
  byId("totals").textContent = [
    plural(total, "syllable"),
    plural(all.filter(({ label }) => isClass(label)).length, "class", "classes"),
    plural(store.recordings.length, "recording"),
  ].join(" · ");
  Object.assign(byId("problems"), {
    hidden: !problems.length,
    textContent: plural(problems.length, "problem"),
  });
  byId("problem-list").replaceChildren(...problems.map((problem) => element("li", {}, problem)));
  byId("selected").textContent = `${number(store.selection.size)} selected`;
  byId("hint").textContent = HINTS[store.paused ? "paused" : store.pane];
  document.body.classList.toggle("paused", store.paused);
  for (const pane of ["gallery", "song"])
    byId(`${pane}-pane`).classList.toggle("active", store.pane === pane);
}

function onChange(id, step) {
  byId(id).addEventListener("change", ({ target }) => {
    target.blur(); // The page gets the keys again.
    const place = target.selectedIndex;
    enqueue(() => step(place));
  });
}

function pollState() {
  let isUnreachable = false;
  poll("/api/state", {
    show(state) {
      if (isUnreachable) showMessage("");
      isUnreachable = false;
      const isNew = JSON.stringify(state) !== JSON.stringify(store.state);
      // Nothing may change while the user answers a prompt.
      if (isNew && !isBusy() && !byId("prompt").open)
        enqueue(async () => showOutsideChanges(await get("/api/state")));
      return state.measured < 1 ? POLL_MS / 4 : POLL_MS;
    },
    fail(error) {
      isUnreachable = error instanceof Unreachable;
      if (!isBusy()) showError(error); // A long save can make this request time out.
    },
  });
}

enqueue(async () => {
  [store.state, store.recordings] = await Promise.all([post("/api/refresh", {}), get("/api/recordings")]);
  for (const { name } of store.recordings) byId("recording").append(element("option", {}, name));
  await Promise.all([load(0), listBirds()]);

  onRender(renderBars);
  showClasses((label) => enqueue(() => openClass(label)));
  // The second half of a double click may land on a tile that a dialog has just uncovered.
  showGallery((id, event) => event.detail > 1 || enqueue(() => pickInGallery(id, selectionMode(event))));
  showSong();
  followPointer();
  listenForCommands();
  // A list can change as it closes with Esc, so neither of these selects a syllable.
  onChange("order", () => showClass(store.label));
  onChange("recording", showRecording);
  onChange("bird", showBird);
  onChange("brightness", () => {});
  for (const id of ["tiles", "song"]) byId(id).addEventListener("dblclick", () => enqueue(playSelection));
  // Someone who comes back from another program may have changed a file there.
  window.addEventListener("focus", () =>
    enqueue(async () => showOutsideChanges(await post("/api/refresh", {}))),
  );
  window.addEventListener("beforeunload", (event) => hasBacklog() && event.preventDefault());

  const place = new URLSearchParams(location.hash.slice(1));
  const wanted = classOf(place.get("class")) ?? (store.state.picks ? null : classes()[0]);
  render();
  await openClass(wanted && !place.has("doubtful") ? wanted.label : null);
  showMessage("Every edit is saved at once, and the originals are kept.");
  pollState();
});
