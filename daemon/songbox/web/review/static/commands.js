// Each command with its keys, its button and its line in the help. keyboard.js decides when a key runs one.

import { UNKNOWN } from "/web/labels.js";
import { byId, plural } from "/web/page.js";
import { showNextBird } from "./birds.js";
import { classOf, isClass, parseLabel } from "./classes.js";
import * as edits from "./edits.js";
import * as navigation from "./navigation.js";
import { askLabel } from "./prompt.js";
import { className, NOISE, resume, showMessage, select, store } from "./store.js";

const NUDGE_S = 0.002;
const EFFECTS = {
  [NOISE]: "Marks as noise, which training learns as not song.",
  [UNKNOWN]: "Marks as unsure, which training ignores.",
};

/** The key of a label that was ever shown keeps relabelling, even after its class is emptied. */
export const labelsSeen = new Set();

const hasSelection = () => store.selection.size > 0;
const hasClass = () => Boolean(classOf(store.label));
const canRename = () => hasClass() && !store.state.picks;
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

const explainer = (ofClass, renamed) => (word) => {
  const label = parseLabel(word, renamed);
  return isClass(label) ? ofClass(label) : EFFECTS[label];
};

const relabelQuestion = () => ({
  title: hasSelection()
    ? `Relabel ${plural(store.selection.size, "syllable")} as`
    : "No syllable is selected",
  explain: explainer((label) => `${classOf(label) ? "Moves to the class" : "Starts a new class,"} ${label}.`),
  accept: pausingOnFailure(edits.relabel),
});

function renameQuestion(merging) {
  if (!hasClass())
    return { title: "No class is open", explain: () => "", accept: () => showMessage("Open a class first.") };
  const old = store.label;
  const name = className(old);
  return {
    title: merging ? `Merge ${name} into` : `Rename ${name} to`,
    text: merging ? (classOf(old).similar_to ?? "") : old,
    except: old,
    explain: explainer((label) => {
      if (label === old) return "Type the new name.";
      return classOf(label) ? `Merges ${name} into the class ${label}.` : `Renames ${name} to ${label}.`;
    }, old),
    accept: pausingOnFailure((label) => edits.rename(old, label)),
  };
}

const editing = (edit) => ({ isEdit: true, run: pausingOnFailure(edit) });
const onSelection = (edit) => ({ isEnabled: hasSelection, ...editing(edit) });

/** A character that is not the key of a command relabels. */
export const labelCommand = (key) =>
  editing(() => {
    if (!classOf(key))
      throw new Error(`There is no class ${key}. To type a new or a longer label, press Enter.`);
    return edits.relabel(key);
  });

const sideways = ({ key, shiftKey }) =>
  navigation.step({ ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[key], shiftKey);
const nudge =
  (edge) =>
  ({ key }) =>
    edits.nudge(edge, "[{".includes(key) ? -NUDGE_S : NUDGE_S);

// `run` waits for the commands before it, while `open` shows a dialog at once. A command that `repeats`
// goes on while its key is down, and runs twice for a double click. `isEnabled` affects only the button.
export const COMMANDS = {
  horizontal: {
    keys: ["ArrowLeft", "ArrowRight"],
    help: "Previous or next syllable; Shift selects",
    repeats: true,
    run: sideways,
  },
  vertical: {
    keys: ["ArrowUp", "ArrowDown"],
    help: "Gallery: row by row. Song: zoom",
    repeats: true,
    run: ({ key, shiftKey }) => navigation.stepDown(key === "ArrowUp" ? -1 : 1, shiftKey),
  },
  ends: { keys: ["Home", "End"], help: "First or last syllable", run: sideways },
  pages: {
    keys: ["PageUp", "PageDown"],
    help: "Previous or next class, or recording",
    run: ({ key }) =>
      (store.pane === "gallery" ? navigation.stepClass : navigation.stepRecording)(key === "PageUp" ? -1 : 1),
  },
  doubtful: { keys: ["F4"], help: "The most doubtful of all classes", run: () => navigation.openClass(null) },
  nextBird: { keys: ["F8"], help: "The next bird, if there are several", run: showNextBird },
  pane: { keys: ["Tab"], help: "Between the gallery and the song", run: navigation.switchPane },
  all: { keys: ["Ctrl+A"], help: "Select the whole class, or song", run: navigation.selectAll },
  none: {
    keys: ["Escape"],
    help: "End a pause, or select nothing",
    run: () => (store.paused ? resume() : select(null)),
  },
  back: {
    keys: ["Backspace"],
    help: "Back to what you just labelled",
    run: () => (store.paused ? resume() : navigation.stepBack()),
  },
  play: { keys: ["Space"], help: "Play the selection, or stop", run: navigation.playSelection },
  playView: { keys: ["Shift+Space"], help: "Play the song in sight", run: navigation.playView },
  label: {
    keys: ["Enter"],
    help: "Type a new or a longer label",
    isEnabled: hasSelection,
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
  rename: {
    keys: ["F2"],
    help: "Rename the class",
    isEnabled: canRename,
    open: ask(() => renameQuestion(false)),
  },
  merge: {
    keys: ["="],
    help: "Merge the class into another",
    isEnabled: canRename,
    open: ask(() => renameQuestion(true)),
  },
  add: { keys: ["+"], help: "Add the loudest sound of the next gap", ...editing(edits.addNext) },
  split: { keys: ["/"], help: "Split at the quietest moment", ...onSelection(edits.split) },
  join: { keys: ["&"], help: "Join the selection, or with the next", ...onSelection(edits.join) },
  onset: { keys: ["[", "]"], help: "Move the onset by 2 ms", repeats: true, ...editing(nudge("onset_s")) },
  offset: { keys: ["{", "}"], help: "Move the offset by 2 ms", repeats: true, ...editing(nudge("offset_s")) },
  undo: {
    keys: ["Ctrl+Z"],
    help: "Undo",
    isEnabled: () => store.state.can_undo,
    run: () => edits.undoOrRedo("undo"),
  },
  redo: {
    keys: ["Ctrl+Y", "Ctrl+Shift+Z"],
    help: "Redo",
    isEnabled: () => store.state.can_redo,
    run: () => edits.undoOrRedo("redo"),
  },
  help: { keys: ["F1"], help: "This help", open: () => byId("help").showModal() },
  save: { keys: ["Ctrl+S"], run: () => showMessage("Every edit is saved as you make it.", "good") },
  problems: { open: () => byId("left-out").showModal() },
  previousRecording: { help: "Previous recording", repeats: true, run: () => navigation.stepRecording(-1) },
  nextRecording: { help: "Next recording", repeats: true, run: () => navigation.stepRecording(1) },
  zoomIn: { help: "Zoom in", repeats: true, run: () => navigation.zoom(1.5) },
  zoomOut: { help: "Zoom out", repeats: true, run: () => navigation.zoom(1 / 1.5) },
};
