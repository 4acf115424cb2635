// Every command, once: its keys, its button and its line in the help. Letters and digits are left for labels.

import { UNKNOWN } from "/web/labels.js";
import { byId, counted, element } from "/web/page.js";
import { classes, classOf, isSyllable } from "./classes.js";
import * as edits from "./edits.js";
import * as moves from "./moves.js";
import { askLabel } from "./prompt.js";
import { song } from "./song.js";
import { className, enqueue, isBusy, NOISE, onPaint, say, select, store } from "./store.js";

const NUDGE_S = 0.002;
const WORD_GAP_MS = 500;
const MAX_WORD_START = 4; // a longer run of classes' letters is a song being typed
const SHOWN = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Delete: "Del", Escape: "Esc" };

const hasSelection = () => store.selection.size > 0;
const hasClass = () => Boolean(classOf(store.label));
const queued = (step) => (event) => enqueue(() => step(event));

function askRelabel(text, count = store.selection.size) {
  askLabel({
    title: `Relabel ${counted(count, "syllable")} as`,
    text,
    explain: (label) => (classOf(label) ? `Moves to the class ${label}.` : `Starts a new class, ${label}.`),
    accept: (label) => enqueue(() => edits.relabel(label)),
  });
}

function askRename(merging) {
  const old = store.label;
  const name = className(old);
  askLabel({
    title: merging ? `Merge ${name} into` : `Rename ${name} to`,
    text: merging ? (classOf(old).twin ?? "") : old,
    replace: true,
    except: old,
    explain: (label) => {
      if (label === old) return "Type the new name.";
      return classOf(label) ? `Merges ${name} into the class ${label}.` : `Renames ${name} to ${label}.`;
    },
    accept: (label) => enqueue(() => edits.rename(old, label)),
  });
}

// The classes' letters that were just typed in one go. They may yet prove to be the start of a new label.
let word = null;

/** Takes back what the word's letters did, and asks for it as one label. */
function askWord({ text, count, back }, rest) {
  enqueue(async () => (await back)());
  askRelabel(text + rest, count);
}

/** A class's own key relabels at once, unless it could be the start of a longer label. */
function typeLabel({ timeStamp }, key, begun) {
  const longer = classes().some(({ label }) => isSyllable(label) && label !== key && label.startsWith(key));
  if (classOf(key) && !longer) {
    const start = begun ?? {
      text: "",
      count: store.selection.size,
      back: new Promise((resolve) => enqueue(() => resolve(edits.bookmark()))),
    };
    word = { ...start, text: start.text + key, timeStamp };
    enqueue(() => edits.relabel(key));
  } else if (begun?.count && (store.pane === "gallery" || !longer) && begun.text.length <= MAX_WORD_START) askWord(begun, key);
  else if (hasSelection()) askRelabel(key);
}

const sideways = ({ key, shiftKey }) =>
  moves.step({ ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[key], shiftKey);
const nudge =
  (edge) =>
  ({ key }) =>
    edits.nudge(edge, "[{".includes(key) ? -NUDGE_S : NUDGE_S);

// `held` commands repeat while their key is down. `able` only greys the button.
const COMMANDS = {
  along: {
    keys: ["ArrowLeft", "ArrowRight"],
    help: "Previous or next syllable; Shift selects",
    held: true,
    run: queued(sideways),
  },
  across: {
    keys: ["ArrowUp", "ArrowDown"],
    help: "Gallery: row by row. Song: zoom",
    held: true,
    run: queued(({ key, shiftKey }) => moves.stepDown(key === "ArrowUp" ? -1 : 1, shiftKey)),
  },
  ends: { keys: ["Home", "End"], help: "First or last syllable", run: queued(sideways) },
  pages: {
    keys: ["PageUp", "PageDown"],
    help: "Previous or next class, or recording",
    run: queued(({ key }) => {
      const by = key === "PageUp" ? -1 : 1;
      return store.pane === "gallery" ? moves.stepClass(by) : moves.openRecording(song.recording + by);
    }),
  },
  pane: { keys: ["Tab"], help: "Between the gallery and the song", run: queued(moves.switchPane) },
  all: { keys: ["Ctrl+A"], help: "Select the whole class, or song", run: queued(moves.selectAll) },
  none: { keys: ["Escape"], help: "Select nothing", run: queued(() => select(null)) },
  play: { keys: ["Space"], help: "Play the selection, or stop", run: queued(moves.playSelection) },
  playView: { keys: ["Shift+Space"], help: "Play the song in sight", run: queued(moves.playView) },
  label: {
    keys: ["Enter"],
    help: "Relabel, with a new label too",
    able: hasSelection,
    run: () => hasSelection() && askRelabel(""),
  },
  accept: {
    keys: ["*"],
    help: "Relabel each as its “like” hint says",
    able: hasSelection,
    run: queued(edits.accept),
  },
  noise: {
    keys: ["Delete", "Backspace"],
    help: "Delete as noise: learnt as not song",
    able: hasSelection,
    run: queued(() => edits.relabel(NOISE)),
  },
  unknown: {
    keys: ["?"],
    help: "Unsure: training ignores it",
    able: hasSelection,
    run: queued(() => edits.relabel(UNKNOWN)),
  },
  rename: {
    keys: ["F2"],
    help: "Rename the class",
    able: hasClass,
    run: () => hasClass() && askRename(false),
  },
  merge: {
    keys: ["="],
    help: "Merge the class into another",
    able: hasClass,
    run: () => hasClass() && askRename(true),
  },
  add: { keys: ["+"], help: "Add the loudest sound of the next gap", run: queued(edits.addNext) },
  split: { keys: ["/"], help: "Split at the quietest moment", able: hasSelection, run: queued(edits.split) },
  join: {
    keys: ["&"],
    help: "Join the selection, or with the next",
    able: hasSelection,
    run: queued(edits.join),
  },
  onset: { keys: ["[", "]"], help: "Move the onset by 2 ms", held: true, run: queued(nudge("onset_s")) },
  offset: { keys: ["{", "}"], help: "Move the offset by 2 ms", held: true, run: queued(nudge("offset_s")) },
  undo: {
    keys: ["Ctrl+Z"],
    help: "Undo",
    able: () => store.state.can_undo,
    run: queued(() => edits.travel("undo")),
  },
  redo: {
    keys: ["Ctrl+Y", "Ctrl+Shift+Z"],
    help: "Redo",
    able: () => store.state.can_redo,
    run: queued(() => edits.travel("redo")),
  },
  help: { keys: ["F1"], help: "This help", run: () => byId("help").showModal() },
  save: { keys: ["Ctrl+S"], run: queued(() => say("Every edit is saved as you make it.", "good")) },
  problems: { run: () => byId("left-out").showModal() },
  previousRecording: {
    help: "Previous recording",
    run: queued(() => moves.openRecording(song.recording - 1)),
  },
  nextRecording: { help: "Next recording", run: queued(() => moves.openRecording(song.recording + 1)) },
  zoomIn: { help: "Zoom in", run: queued(() => moves.zoom(1.5)) },
  zoomOut: { help: "Zoom out", run: queued(() => moves.zoom(1 / 1.5)) },
};

function keyName(event) {
  const shift = event.shiftKey ? "Shift+" : "";
  if (event.key === " ") return `${shift}Space`;
  // Many keyboards need AltGr for a bracket, which Windows reports as Ctrl with Alt.
  if (event.getModifierState("AltGraph")) return event.key;
  if (event.ctrlKey || event.metaKey) return `Ctrl+${shift}${event.key.toUpperCase()}`;
  if (event.altKey && /^\w+$/.test(event.key)) return `Alt+${event.key}`;
  return event.key === "Tab" ? `${shift}Tab` : event.key;
}

function onKey(event) {
  if (document.querySelector("dialog[open]")) return;
  // Shift+Tab leads to the controls, which then have the keyboard until Esc.
  if (event.target.matches(":is(button, input, select):not(dialog *)")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const name = keyName(event);
  const command = Object.values(COMMANDS).find(({ keys }) => keys?.includes(name));
  if (!command && [...name].length > 1) return;
  event.preventDefault();
  if (event.repeat && (!command?.held || isBusy())) return;
  const begun = word && event.timeStamp - word.timeStamp < WORD_GAP_MS ? word : null;
  word = null;
  // In the song, `ab` and Enter is more likely two syllables and a question about the third.
  const wholeWord = name === "Enter" && store.pane === "gallery" && begun?.count && begun.text.length > 1;
  if (wholeWord) askWord(begun, "");
  else if (command) command.run(event);
  else typeLabel(event, name, begun);
}

const keyCap = (key) => element("kbd", {}, SHOWN[key] ?? key);

export function listenForCommands() {
  document.addEventListener("keydown", onKey);
  document.addEventListener("pointerdown", () => (word = null));
  for (const button of document.querySelectorAll("[data-command]")) {
    const { keys, help, run, able } = COMMANDS[button.dataset.command];
    button.addEventListener("click", (event) => {
      button.blur();
      run(event);
    });
    button.title = [help, keys && `(${keys[0]})`].filter(Boolean).join(" ");
    if (keys && !button.classList.contains("plain")) button.append(keyCap(keys[0]));
    if (able) onPaint(() => (button.disabled = !able()));
  }
  for (const { keys, help } of Object.values(COMMANDS)) {
    if (keys && help) byId("keys").append(element("dt", {}, ...keys.map(keyCap)), element("dd", {}, help));
  }
}
