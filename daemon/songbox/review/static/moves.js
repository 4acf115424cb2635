// Getting about: between syllables, classes and recordings, and keeping up with the server.

import { address, byId, clamp, get } from "/web/page.js";
import * as player from "/web/player.js";
import { classes, classOf } from "./classes.js";
import * as gallery from "./gallery.js";
import * as view from "./song.js";
import { complain, select, store } from "./store.js";

const { song } = view;
const LONGEST_SOUND_S = 60;
const SOUND_MARGIN_S = 0.015;

export const songIds = () => song.syllables.map(({ id }) => id);

export async function pickInGallery(syllable, how) {
  store.pane = "gallery";
  select(syllable, how, gallery.ids);
  if (syllable) await view.reveal(syllable, true);
}

export async function pickInSong(syllable, how) {
  if (syllable) await view.reveal(syllable, false);
  select(syllable, how, songIds());
}

export async function openClass(label) {
  store.label = label;
  history.replaceState(null, "", `#${new URLSearchParams({ class: label ?? "" })}`); // for a reload
  await gallery.load(true);
  await pickInGallery(await gallery.reveal(0));
}

export async function stepClass(by) {
  const labels = classes().map(({ label }) => label);
  if (labels.length) await openClass(labels.at((labels.indexOf(store.label) + by) % labels.length));
}

export async function openRecording(recording) {
  await view.load(clamp(recording, 0, store.recordings.length - 1));
  store.pane = "song";
  select(song.syllables[0] ?? null);
  view.scrollTo((store.current?.onset_s ?? 0) - 0.2);
}

/** Moves along the song or the gallery's rows. An infinite step goes to the end. */
export async function step(by, range) {
  if (store.pane === "gallery") {
    const place = gallery.ids.indexOf(store.current?.id);
    return pickInGallery(await gallery.reveal(place < 0 ? 0 : place + by), { range });
  }
  const place = songIds().indexOf(store.current?.id);
  const fromS = store.current?.onset_s ?? song.startS;
  const next = place < 0 ? song.syllables.findIndex((own) => own.onset_s >= fromS) : place + by;
  await pickInSong(song.syllables[clamp(next, 0, song.syllables.length - 1)] ?? null, { range });
}

export const stepDown = (by, range) =>
  store.pane === "gallery" ? step(by * gallery.layout().columns, range) : zoom(2 ** (-by / 2));

export function zoom(factor) {
  const middleS = store.current && (store.current.onset_s + store.current.offset_s) / 2;
  const inSight = middleS && middleS > song.startS && middleS < song.startS + view.spanS();
  view.zoom(factor, inSight ? middleS : song.startS + view.spanS() / 2);
}

export async function switchPane() {
  if (store.pane === "gallery") store.pane = "song";
  else await pickInGallery(await gallery.reveal(Math.max(0, gallery.ids.indexOf(store.current?.id))));
}

export function selectAll() {
  store.selection = new Set(store.pane === "gallery" ? gallery.ids : songIds());
}

function play(start_s, endS) {
  const { recording } = song;
  const end_s = Math.min(endS, start_s + LONGEST_SOUND_S);
  const follow = (playedS) => {
    song.playheadS = playedS === null || song.recording !== recording ? null : start_s + playedS;
    view.redraw();
  };
  player
    .play(address("/api/sound", { run: store.state.run, recording, start_s, end_s }), follow)
    .catch(complain);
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

/** Takes the server's state, and fetches again whatever it has made stale. */
export async function catchUp(state) {
  const before = store.state;
  if (state.run !== before.run) return location.reload();
  store.state = state;
  if (state.revision !== before.revision) {
    await Promise.all([gallery.load(false), view.load(song.recording)]);
    const [current] = store.current ? await get("/api/syllables", { ids: store.current.id }) : [];
    store.current = current ?? null;
  }
}

/** Catches up with what this tab did not do: another tab's edit, a changed file, the end of measuring. */
export async function follow(state) {
  const before = store.state;
  const atTop = !byId("gallery").scrollTop;
  const untouched = store.pane === "gallery" && store.selection.size <= 1 && !before.can_undo;
  const atStart = atTop && untouched && store.current?.id === gallery.ids[0];
  await catchUp(state);
  if (state.revision !== before.revision) select(null); // it may no longer be what the user picked
  if (!classOf(store.label)) {
    if (state.classes.length) await openClass(classes()[0].label);
  } else if (before.measured < 1 && state.measured === 1) {
    if (atStart) await openClass(store.label);
    else await gallery.load(atTop);
  }
}
