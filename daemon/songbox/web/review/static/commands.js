// Every command, once: its keys, its button and its line in the help. keyboard.js says when a key runs one.

import { UNKNOWN } from "/web/labels.js";
import { byId, counted } from "/web/page.js";
import { classOf, isSyllable, labelMeant } from "./classes.js";
import * as edits from "./edits.js";
import * as moves from "./moves.js";
import { askLabel } from "./prompt.js";
import { className, NOISE, resume, say, select, store } from "./store.js";

const NUDGE_S = 0.002;
const EFFECTS = {
  [NOISE]: "Marks as noise, which training learns as not song.",
  [UNKNOWN]: "Marks as unsure, which training ignores.",
};

/** Every label since the page opened. Its key stays a label's, even once its class is empty. */
export const labelsSeen = new Set();

const hasSelection = () => store.selection.size > 0;
const hasClass = () => Boolean(classOf(store.label));
const ask = (prepare) => () => askLabel(prepare, (label) => labelsSeen.add(label));

/** If an edit fails, the keys typed after it were meant for other syllables. */
const pausingOnFailure = (edit) => async (argument) => {
  resume();
  try {
    await edit(argument);
  } catch (error) {
    store.paused = true;
    throw error;
  }
};

const explaining = (ofClass) => (word) => {
  const label = labelMeant(word);
  return isSyllable(label) ? ofClass(label) : EFFECTS[label];
};

const relabelQuestion = () => ({
  title: hasSelection()
    ? `Relabel ${counted(store.selection.size, "syllable")} as`
    : "No syllable is selected",
  explain: explaining(
    (label) => `${classOf(label) ? "Moves to the class" : "Starts a new class,"} ${label}.`,
  ),
  accept: pausingOnFailure(edits.relabel),
});

function renameQuestion(merging) {
  if (!hasClass())
    return { title: "No class is open", explain: () => "", accept: () => say("Open a class first.") };
  const old = store.label;
  const name = className(old);
  return {
    title: merging ? `Merge ${name} into` : `Rename ${name} to`,
    text: merging ? (classOf(old).twin ?? "") : old,
    except: old,
    explain: explaining((label) => {
      if (label === old) return "Type the new name.";
      return classOf(label) ? `Merges ${name} into the class ${label}.` : `Renames ${name} to ${label}.`;
    }),
    accept: pausingOnFailure((label) => edits.rename(old, label)),
  };
}

const editing = (edit) => ({ isEdit: true, run: pausingOnFailure(edit) });
const onSelection = (edit) => ({ able: hasSelection, ...editing(edit) });

/** What a character does when it is no command's key. */
export const labelCommand = (key) =>
  editing(() => {
    if (!classOf(key))
      throw new Error(`There is no class ${key}. To type a new or a longer label, press Enter.`);
    return edits.relabel(key);
  });

const sideways = ({ key, shiftKey }) =>
  moves.step({ ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[key], shiftKey);
const nudge =
  (edge) =>
  ({ key }) =>
    edits.nudge(edge, "[{".includes(key) ? -NUDGE_S : NUDGE_S);

// `run` waits for the commands before it, while `open` shows a dialog at once. `repeats` commands go on
// while their key is down, and take both halves of a double click. `able` only greys the button.
export const COMMANDS = {
  along: {
    keys: ["ArrowLeft", "ArrowRight"],
    help: "Previous or next syllable; Shift selects",
    repeats: true,
    run: sideways,
  },
  across: {
    keys: ["ArrowUp", "ArrowDown"],
    help: "Gallery: row by row. Song: zoom",
    repeats: true,
    run: ({ key, shiftKey }) => moves.stepDown(key === "ArrowUp" ? -1 : 1, shiftKey),
  },
  ends: { keys: ["Home", "End"], help: "First or last syllable", run: sideways },
  pages: {
    keys: ["PageUp", "PageDown"],
    help: "Previous or next class, or recording",
    run: ({ key }) =>
      (store.pane === "gallery" ? moves.stepClass : moves.stepRecording)(key === "PageUp" ? -1 : 1),
  },
  doubtful: { keys: ["F4"], help: "The most doubtful of all classes", run: () => moves.openClass(null) },
  pane: { keys: ["Tab"], help: "Between the gallery and the song", run: moves.switchPane },
  all: { keys: ["Ctrl+A"], help: "Select the whole class, or song", run: moves.selectAll },
  none: {
    keys: ["Escape"],
    help: "End a pause, or select nothing",
    run: () => (store.paused ? resume() : select(null)),
  },
  back: {
    keys: ["Backspace"],
    help: "Back to what you just labelled",
    run: () => (store.paused ? resume() : moves.stepBack()),
  },
  play: { keys: ["Space"], help: "Play the selection, or stop", run: moves.playSelection },
  playView: { keys: ["Shift+Space"], help: "Play the song in sight", run: moves.playView },
  label: {
    keys: ["Enter"],
    help: "Type a new or a longer label",
    able: hasSelection,
    open: ask(relabelQuestion),
  },
  confirm: { keys: ["."], help: "Confirm that the label is right", ...onSelection(edits.confirm) },
  accept: { keys: ["*"], help: "Relabel each as its “like” hint says", ...onSelection(edits.accept) },
  noise: {
    keys: ["Delete"],
    help: "Delete as noise: learnt as not song",
    ...onSelection(() => edits.relabel(NOISE)),
  },
  unknown: { keys: ["?"], help: "Unsure: training ignores it", ...onSelection(() => edits.relabel(UNKNOWN)) },
  rename: { keys: ["F2"], help: "Rename the class", able: hasClass, open: ask(() => renameQuestion(false)) },
  merge: {
    keys: ["="],
    help: "Merge the class into another",
    able: hasClass,
    open: ask(() => renameQuestion(true)),
  },
  add: { keys: ["+"], help: "Add the loudest sound of the next gap", ...editing(edits.addNext) },
  split: { keys: ["/"], help: "Split at the quietest moment", ...onSelection(edits.split) },
  join: { keys: ["&"], help: "Join the selection, or with the next", ...onSelection(edits.join) },
  onset: { keys: ["[", "]"], help: "Move the onset by 2 ms", repeats: true, ...editing(nudge("onset_s")) },
  offset: { keys: ["{", "}"], help: "Move the offset by 2 ms", repeats: true, ...editing(nudge("offset_s")) },
  undo: { keys: ["Ctrl+Z"], help: "Undo", able: () => store.state.can_undo, run: () => edits.travel("undo") },
  redo: {
    keys: ["Ctrl+Y", "Ctrl+Shift+Z"],
    help: "Redo",
    able: () => store.state.can_redo,
    run: () => edits.travel("redo"),
  },
  help: { keys: ["F1"], help: "This help", open: () => byId("help").showModal() },
  save: { keys: ["Ctrl+S"], run: () => say("Every edit is saved as you make it.", "good") },
  problems: { open: () => byId("left-out").showModal() },
  previousRecording: { help: "Previous recording", repeats: true, run: () => moves.stepRecording(-1) },
  nextRecording: { help: "Next recording", repeats: true, run: () => moves.stepRecording(1) },
  zoomIn: { help: "Zoom in", repeats: true, run: () => moves.zoom(1.5) },
  zoomOut: { help: "Zoom out", repeats: true, run: () => moves.zoom(1 / 1.5) },
};
