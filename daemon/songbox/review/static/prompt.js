// Asks for a label, by typing or by clicking a class.

import { chip } from "/web/labels.js";
import { byId, element } from "/web/page.js";
import { classes, isSyllable, thumbnail } from "./classes.js";

const dialog = byId("prompt");
const input = byId("prompt-text");

/** `explain` words what a label would do. `accept` gets the label, unless the user cancels. */
export function askLabel({ title, text = "", replace = false, except = null, explain, accept }) {
  const finish = (label) => {
    if (!label) return;
    dialog.close();
    accept(label);
  };
  const choice = ({ label, examples }) =>
    element("button", { onclick: () => finish(label) }, thumbnail(examples[0]), chip(label));
  const offered = classes().filter(({ label }) => isSyllable(label) && label !== except);
  byId("prompt-title").textContent = title;
  byId("prompt-classes").replaceChildren(...offered.map(choice));
  byId("prompt-cancel").onclick = () => dialog.close();
  byId("prompt-ok").onclick = () => finish(input.value.trim());
  input.oninput = () => {
    const label = input.value.trim();
    byId("prompt-note").textContent = label ? explain(label) : "Type a label, or click a class.";
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation(); // or the page would take this Enter for its own
    finish(input.value.trim());
  };
  input.value = text;
  input.oninput();
  dialog.showModal();
  input.setSelectionRange(replace ? 0 : text.length, text.length);
}
