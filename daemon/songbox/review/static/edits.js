// The edits. The server checks and saves each before the page shows it.

import { UNKNOWN } from "/web/labels.js";
import { clamp, get, post } from "/web/page.js";
import { classes, classOf } from "./classes.js";
import * as gallery from "./gallery.js";
import { catchUp, follow, openClass, pickInGallery, pickInSong } from "./moves.js";
import { durationS, song, spanS } from "./song.js";
import { NOISE, say, select, store } from "./store.js";

export const SHORTEST_S = 0.002;

let saves = 0;

/** Gives the syllables that the edit left, in time order; a long list is cut short. */
async function send(edit) {
  const { run, revision } = store.state;
  const done = await post("/api/edit", { run, revision, edit }).catch(async (error) => {
    await follow(await get("/api/state"));
    throw error;
  });
  say(`${done.summary}${done.saved ? " Saved." : ""}`, "good");
  if (done.saved) saves++;
  await catchUp(done.state);
  return done.syllables;
}

function selected() {
  if (!store.selection.size) throw new Error("Select a syllable first.");
  return [...store.selection];
}

function current() {
  selected();
  return store.current;
}

/** Opens another class if an edit has emptied this one. */
async function leaveIfEmpty(label) {
  if (classOf(store.label)) return;
  const { pane, current: before } = store;
  await openClass(classOf(label) && label !== NOISE ? label : (classes()[0]?.label ?? null));
  store.pane = pane;
  if (pane === "song") await pickInSong(before);
}

export const relabel = (label) => sendLabels({ type: "relabel", label });
export const accept = () => sendLabels({ type: "accept" });

/** Relabels the selection and goes on to the next syllable, so that a run of them can be typed. */
async function sendLabels(edit) {
  const ids = selected();
  const place = gallery.ids.findIndex((id) => store.selection.has(id));
  const lastS = song.syllables.findLast(({ id }) => store.selection.has(id))?.onset_s;
  await send({ ...edit, ids });
  const stayed = store.selection.has(gallery.ids[place]);
  if (store.pane === "gallery") await pickInGallery(await gallery.reveal(place + stayed));
  else await pickInSong(song.syllables.find(({ onset_s }) => onset_s > lastS) ?? null);
  await leaveIfEmpty(edit.label);
}

export async function rename(old, label) {
  await send({ type: "rename", old, label });
  await openClass(label);
}

/** How far a stretch can grow before it meets a neighbour or the recording's end. */
export function room({ id, onset_s, offset_s }) {
  const others = song.syllables.filter((other) => other.id !== id);
  const middleS = (onset_s + offset_s) / 2;
  return [
    others.findLast((other) => other.onset_s < middleS)?.offset_s ?? 0,
    others.find((other) => other.onset_s >= middleS)?.onset_s ?? durationS(),
  ];
}

/** Sends an edit of boundaries, and picks the syllable that it leaves. */
async function reshape(edit) {
  const [first] = await send(edit);
  select(first ?? store.current);
  await leaveIfEmpty(first?.label);
}

export const move = ({ id }, edge, time_s) => reshape({ type: "move", id, edge, time_s });

export function nudge(edge, byS) {
  const syllable = current();
  return move(syllable, edge, clamp(syllable[edge] + byS, ...room(syllable)));
}

export async function add(onset_s, offset_s, find = false) {
  await reshape({ type: "add", recording: song.recording, onset_s, offset_s, label: UNKNOWN, find });
  store.pane = "song";
  say("Added a syllable. Saved. Now press its class’s letter, or Enter.", "good");
}

/** Adds the loudest sound in the gap after the selected syllable, or else in the first gap in sight. */
export function addNext() {
  const inSight = store.current?.offset_s > song.startS && store.current.offset_s < song.startS + spanS();
  const fromS = inSight ? store.current.offset_s : song.startS;
  const [lowS, highS] = room({ onset_s: fromS, offset_s: fromS });
  return add(Math.max(lowS, fromS), Math.min(highS, song.startS + spanS()), true);
}

export const split = () => reshape({ type: "split", id: current().id });

/** Joins the selected syllables, or the one selected and the next. */
export function join() {
  const ids = selected();
  const next = song.syllables.find(({ onset_s }) => onset_s > store.current.onset_s);
  return reshape({ type: "join", ids: ids.length === 1 && next ? [...ids, next.id] : ids });
}

/** Gives a step that undoes the edits made from now on, and selects what is selected now. */
export function bookmark() {
  const [savedBefore, { selection, current }] = [saves, store];
  const ids = [...selection];
  return async () => {
    for (let left = saves - savedBefore; left > 0; left--) await travel("undo");
    if (store.pane === "gallery") await pickInGallery(current);
    else await pickInSong(current);
    store.selection = new Set(ids);
    say("");
  };
}

/** Undoes or redoes, and shows where. */
export async function travel(type) {
  const [first] = await send({ type });
  if (first && store.pane === "song") await pickInSong(first);
  else if (first) {
    if (first.label !== store.label && first.label !== NOISE) await openClass(first.label);
    await pickInGallery(await gallery.reveal(gallery.ids.indexOf(first.id)));
  } else select(null);
  await leaveIfEmpty(first?.label);
}
