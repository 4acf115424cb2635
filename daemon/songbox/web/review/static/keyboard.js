// Decides what gets a key. Its meaning depends on the keys before it, and never on how fast they came.
//
// - An open dialog gets every key. Only there do letters form words.
// - A button or a list gets the keys after Shift+Tab has led to it, until Esc.
// - Otherwise each key is one whole command, and a character that names a class is that class.

import { byId, element } from "/web/page.js";
import { isClass } from "./classes.js";
import { COMMANDS, labelCommand, labelsSeen } from "./commands.js";
import { enqueue, isBusy, onRender, showMessage, store } from "./store.js";

const KEY_SYMBOLS = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Delete: "Del",
  Escape: "Esc",
};

// A list that was opened with the mouse keeps the focus, however it is closed. It must not get the keys.
let tabbedToControls = false;

const isCharacter = (name) => [...name].length === 1;
const namesClass = (name) => isCharacter(name) && isClass(name) && labelsSeen.has(name);

function keyName(event) {
  const { key } = event;
  const shift = event.shiftKey ? "Shift+" : "";
  if (key === " ") return `${shift}Space`;
  // Many keyboards need AltGr for a bracket, which Windows reports as Ctrl with Alt.
  if (event.getModifierState("AltGraph")) return key;
  if (event.ctrlKey || event.metaKey) return `Ctrl+${shift}${key.toUpperCase()}`;
  if (event.altKey && /^\w+$/.test(key)) return `Alt+${key}`;
  return key === "Tab" ? `${shift}Tab` : key;
}

function commandFor(name) {
  const command = !namesClass(name) && Object.values(COMMANDS).find(({ keys }) => keys?.includes(name));
  return command || (isCharacter(name) ? labelCommand(name) : null);
}

function onControlKey(event, name) {
  if (name === "Escape") event.target.blur();
  else if (isCharacter(name)) {
    event.preventDefault(); // Otherwise a list would jump to an entry with that initial.
    showMessage("The buttons have the keyboard. Press Esc to go back to the syllables.");
  }
}

function onKey(event) {
  if (document.querySelector("dialog[open]")) return;
  const name = keyName(event);
  const onControl = event.target.matches(":is(button, input, select):not(dialog *)");
  if (name === "Shift+Tab") tabbedToControls = true;
  if (onControl && tabbedToControls) return onControlKey(event, name);
  const command = commandFor(name);
  if (!command) return;
  event.preventDefault();
  if (onControl) event.target.blur();
  if (event.repeat && (!command.repeats || isBusy())) return;
  if (command.open) command.open();
  else enqueue(() => (command.isEdit && store.paused ? null : command.run(event)));
}

const keyCap = (key) => element("kbd", {}, KEY_SYMBOLS[key] ?? key);

function connect(button) {
  const { keys, help, run, open, isEnabled, repeats } = COMMANDS[button.dataset.command];
  button.addEventListener("click", (event) => {
    button.blur();
    if (event.detail > 1 && !repeats) return;
    if (open) open();
    else enqueue(() => run(event));
  });
  const cap = keys && keyCap(keys[0]);
  if (cap && !button.classList.contains("plain")) button.append(cap);
  onRender(() => {
    if (isEnabled) button.disabled = !isEnabled();
    if (cap) cap.hidden = namesClass(keys[0]);
    button.title = [help, cap && !cap.hidden && `(${keys[0]})`].filter(Boolean).join(" ");
  });
}

export function listenForCommands() {
  onRender(() => store.state.classes.forEach(({ label }) => labelsSeen.add(label)));
  document.addEventListener("keydown", onKey);
  document.addEventListener("pointerdown", () => (tabbedToControls = false));
  document.querySelectorAll("[data-command]").forEach(connect);
  for (const { keys, help } of Object.values(COMMANDS)) {
    if (keys && help) byId("keys").append(element("dt", {}, ...keys.map(keyCap)), element("dd", {}, help));
  }
}
