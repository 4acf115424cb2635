// The edits. The server checks and saves each before the page shows it.

import { UNKNOWN } from "/web/labels.js";
import { clamp, get, post } from "/web/page.js";
import { parseLabel } from "./classes.js";
import * as gallery from "./gallery.js";
import {
  applyState,
  fetchSyllable,
  showOutsideChanges,
  openClass,
  pick,
  pickInSong,
  showClass,
} from "./navigation.js";
import * as view from "./song.js";
import { NOISE, showMessage, store } from "./store.js";

const { durationS, song, spanS } = view;

export const MIN_DURATION_S = 0.002;

/** The answer has the `ids` of the syllables that the edit changed, and the `first` of them. */
async function send(edit) {
  const { run, revision } = store.state;
  const done = await post("/api/edit", { run, revision, edit }).catch(async (error) => {
    await showOutsideChanges(await get("/api/state"));
    throw error;
  });
  showMessage(`${done.summary}${done.saved ? " Saved." : ""}`, "good");
  await applyState(done.state);
  return done;
}

/** Returns the ids to edit. A selection that is out of sight is shown instead, and the edit is refused. */
async function selected() {
  const ids = [...store.selection];
  if (!ids.length) throw new Error("Select a syllable first.");
  if ((store.pane === "gallery" ? gallery : view).visible().some((id) => store.selection.has(id))) return ids;
  await pick(ids);
  throw new Error("Not done, because the selection was out of sight. Here it is.");
}

/** Returns the only selected syllable, and shows its song. */
async function selectedOne() {
  const ids = await selected();
  if (ids.length > 1) throw new Error("Select one syllable for this.");
  const syllable = await fetchSyllable(ids[0]);
  if (!syllable) throw new Error("That syllable is no longer there.");
  await view.reveal(syllable, false);
  return syllable;
}

export const relabel = (label) => sendLabels({ type: "relabel", label });
export const confirm = () => sendLabels({ type: "confirm" });
export const accept = () => sendLabels({ type: "accept" });

function idAfterSelection() {
  const isSelected = (id) => store.selection.has(id);
  if (store.pane === "gallery") return gallery.ids[gallery.ids.findLastIndex(isSelected) + 1];
  const picked = [...song.syllables, ...song.noise].filter(({ id }) => isSelected(id));
  const lastS = picked.reduce((latestS, { onset_s }) => Math.max(latestS, onset_s), 0);
  return song.syllables.find(({ onset_s }) => onset_s > lastS)?.id;
}

/** Labels the selection and selects the next syllable, so that a run can be typed. The run stops at the end. */
async function sendLabels(edit) {
  const ids = await selected();
  const [next, { labelled }] = [idAfterSelection(), store];
  await send({ ...edit, ids });
  await gallery.dismiss(ids);
  await pick(next === undefined ? [] : [next]);
  store.labelled = [...labelled, ids];
}

export async function rename(old, word) {
  const label = parseLabel(word, old);
  await send({ type: "rename", old, label });
  await (label === NOISE ? pick([]) : openClass(label));
}

/** Returns how far an interval can grow before it meets a neighbour or an end of the recording. */
export function freeInterval({ id, onset_s, offset_s }) {
  const others = song.syllables.filter((other) => other.id !== id);
  const middleS = (onset_s + offset_s) / 2;
  return [
    others.findLast((other) => other.onset_s < middleS)?.offset_s ?? 0,
    others.find((other) => other.onset_s >= middleS)?.onset_s ?? durationS(),
  ];
}

/** Sends an edit of boundaries, and selects the resulting syllable. */
async function editBoundaries(edit) {
  const { first } = await send(edit);
  await pick([first?.id ?? edit.id]);
}

export const move = ({ id }, edge, time_s) => editBoundaries({ type: "move", id, edge, time_s });

export async function nudge(edge, byS) {
  const syllable = await selectedOne();
  await move(syllable, edge, clamp(syllable[edge] + byS, ...freeInterval(syllable)));
}

export async function add(recording, onset_s, offset_s, find = false) {
  const { first } = await send({ type: "add", recording, onset_s, offset_s, label: UNKNOWN, find });
  await pickInSong(first);
  showMessage("Added a syllable. Saved. Now press its class’s letter, or Enter.", "good");
}

/** Adds the loudest sound in the gap after the selected syllable, or else in the first gap in sight. */
export async function addNext() {
  const fromS = store.selection.size ? (await selectedOne()).offset_s : song.startS;
  const [lowS, highS] = freeInterval({ onset_s: fromS, offset_s: fromS });
  await add(song.recording, Math.max(lowS, fromS), Math.min(highS, song.startS + spanS()), true);
}

export const split = async () => editBoundaries({ type: "split", id: (await selectedOne()).id });

/** Joins the selected syllables, or the one selected and the next. */
export async function join() {
  const ids = await selected();
  if (ids.length === 1) {
    const own = await selectedOne();
    const next = song.syllables.find(({ onset_s }) => onset_s > own.onset_s);
    if (next) ids.push(next.id);
  }
  const { first } = await send({ type: "join", ids });
  await gallery.dismiss(ids.filter((id) => id !== first.id));
  await pick([first.id]);
}

/** Undoes or redoes, and selects the syllables that this changed, unless it was a whole class. */
export async function undoOrRedo(type) {
  const { saved, first, ids } = await send({ type });
  if (!saved) return;
  await gallery.dismiss();
  const elsewhere = store.pane === "gallery" && first && !gallery.ids.includes(first.id);
  if (elsewhere && first.label !== NOISE) await showClass(first.label);
  await pick(ids);
}
