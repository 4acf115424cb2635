// Moves between syllables, classes and recordings, and follows the server's state.

import { address, byId, clamp, get } from "/web/page.js";
import * as player from "/web/player.js";
import { classBeside } from "./classes.js";
import * as gallery from "./gallery.js";
import * as view from "./song.js";
import { showError, enter, showMessage, select, store } from "./store.js";

const { song } = view;
const SOUND_MARGIN_S = 0.015;

export const songIds = () => song.syllables.map(({ id }) => id);

export async function pickInGallery(id, how) {
  const syllable = await gallery.reveal(gallery.ids.indexOf(id));
  enter("gallery");
  select(syllable, how, gallery.ids);
  if (syllable) await view.reveal(syllable, true);
}

export async function pickInSong(syllable, how) {
  if (syllable) await view.reveal(syllable, false);
  enter("song");
  select(syllable, how, songIds());
}

export async function fetchSyllable(id) {
  const [syllable] = id === undefined ? [] : await get("/api/syllables", { ids: id });
  return syllable ?? null;
}

/** Selects those of `ids` that the pane can show, and brings the first into sight. */
export async function pick(ids) {
  const wanted = new Set(ids);
  if (store.pane === "gallery") await pickInGallery(gallery.ids.find((id) => wanted.has(id)));
  else await pickInSong(await fetchSyllable(ids[0]));
  const shown = store.pane === "gallery" ? gallery.ids : [...songIds(), ...song.noise.map(({ id }) => id)];
  store.selection = new Set(shown.filter((id) => wanted.has(id)));
}

/** Opens a class, or with null the most doubtful of all, and selects nothing. */
export async function showClass(label) {
  store.label = label;
  const place = label === null ? "doubtful" : new URLSearchParams({ class: label });
  history.replaceState(null, "", `#${place}`); // A reload then opens the same class.
  enter("gallery");
  select(null);
  await gallery.load(true);
}

export async function openClass(label) {
  await showClass(label);
  await pickInGallery(gallery.ids[0]);
}

export const stepClass = (by) => openClass(classBeside(store.label, by));

/** Shows a recording from its first syllable, and selects nothing. */
export async function showRecording(recording) {
  await view.load(clamp(recording, 0, store.recordings.length - 1));
  await pickInSong(null);
  view.scrollTo((song.syllables[0]?.onset_s ?? 0) - 0.2);
}

export async function stepRecording(by) {
  await showRecording(song.recording + by);
  select(song.syllables[0] ?? null);
}

/** If no tile is current, a step lands on the first or the last visible one. */
const galleryStart = (by) => gallery.ids.indexOf(gallery.visible().at(by > 0 ? 0 : -1));

/** It is the same in the song, where the current sound may also have been marked as noise. */
function songStart(by) {
  const [fromS, toS] = [song.startS, song.startS + view.spanS()].map(
    (edgeS) => store.current?.onset_s ?? edgeS,
  );
  if (by < 0) return song.syllables.findLastIndex(({ onset_s }) => onset_s < toS);
  return song.syllables.findLastIndex(({ onset_s }) => onset_s < fromS) + 1;
}

/** Moves along the song or the gallery's rows. An infinite step goes to the end. */
export async function step(by, range) {
  const inGallery = store.pane === "gallery";
  const ids = inGallery ? gallery.ids : songIds();
  const place = ids.indexOf(store.current?.id);
  const start = inGallery ? galleryStart : songStart;
  const next = clamp(place < 0 && Number.isFinite(by) ? start(by) : place + by, 0, ids.length - 1);
  if (inGallery) await pickInGallery(ids[next], { range });
  else await pickInSong(song.syllables[next] ?? null, { range });
}

/** Selects again what was labelled last, so that the next key corrects it. It changes nothing. */
export async function stepBack() {
  const { labelled } = store;
  if (!labelled.length)
    return showMessage("Backspace goes back to what you have just labelled. Delete marks noise.");
  const ids = labelled.at(-1);
  if (store.pane === "gallery") await gallery.recall(ids);
  await pick(ids);
  store.labelled = labelled.slice(0, -1);
  showMessage("Back one step. Give the right label, or undo with Ctrl+Z.");
}

export const stepDown = (by, range) =>
  store.pane === "gallery" ? step(by * gallery.layout().columns, range) : zoom(2 ** (-by / 2));

export function zoom(factor) {
  const middleS = store.current && (store.current.onset_s + store.current.offset_s) / 2;
  const inSight = middleS && middleS > song.startS && middleS < song.startS + view.spanS();
  view.zoom(factor, inSight ? middleS : song.startS + view.spanS() / 2);
}

/** Only the current syllable stays selected, and only if the other pane has it. */
export async function switchPane() {
  await gallery.dismiss();
  const kept = store.selection.has(store.current?.id) ? store.current : null;
  return store.pane === "gallery" ? pickInSong(kept) : pickInGallery(kept?.id);
}

export async function selectAll() {
  await gallery.dismiss();
  select(store.current);
  store.selection = new Set(store.pane === "gallery" ? gallery.ids : songIds());
}

function play(start_s, endS) {
  const { recording } = song;
  const end_s = Math.min(endS, start_s + player.MAX_CLIP_S);
  const onProgress = (playedS) => {
    song.playheadS = playedS === null || song.recording !== recording ? null : start_s + playedS;
    view.redraw();
  };
  player
    .play(address("/api/sound", { run: store.state.run, recording, start_s, end_s }), onProgress)
    .catch(showError);
}

export function playView() {
  if (player.isPlaying()) player.stop();
  else play(song.startS, Math.min(song.startS + view.spanS(), view.durationS()));
}

export function playSelection() {
  const picked = store.pane === "song" ? song.syllables.filter(({ id }) => store.selection.has(id)) : [];
  const [first, last] = picked.length ? [picked[0], picked.at(-1)] : [store.current, store.current];
  if (first && song.playheadS === null) play(first.onset_s - SOUND_MARGIN_S, last.offset_s + SOUND_MARGIN_S);
  else playView();
}

/** Stores the server's state, and fetches again whatever is now out of date. */
export async function applyState(state) {
  const before = store.state;
  if (state.run !== before.run) return location.reload();
  store.state = state;
  if (state.revision !== before.revision) {
    await Promise.all([gallery.load(false), view.load(song.recording)]);
    store.current = await fetchSyllable(store.current?.id);
  }
}

/**
 * Shows what this tab did not do: another tab's edit, a changed file, or the end of measuring.
 * A key may be on its way, so this never selects a syllable that was not selected.
 */
export async function showOutsideChanges(state) {
  const before = store.state;
  await applyState(state);
  if (state.revision !== before.revision) {
    select(null); // It may no longer be what the user selected.
    await gallery.dismiss();
  }
  if (before.measured === 1 || state.measured < 1) return;
  const [first] = gallery.ids;
  const untouched = !state.can_undo && !byId("gallery").scrollTop && store.pane === "gallery";
  const atStart = untouched && [...store.selection].every((id) => id === first);
  await gallery.load(atStart);
  if (atStart && gallery.ids[0] !== first) select(null);
}
