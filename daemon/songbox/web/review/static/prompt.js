// Asks for a label, by typing or by clicking a class. Only here do letters form a word.

import { chip, UNKNOWN } from "/web/labels.js";
import { byId, element } from "/web/page.js";
import { classes, isClass, thumbnail } from "./classes.js";
import { enqueue, NOISE } from "./store.js";

const dialog = byId("prompt");
const input = byId("prompt-text");
let latest = null;

/**
 * Opens at once, so that the very next key is text. `prepare` runs after the keys typed before, and gives
 * the question: its `title`, a suggested `text`, a class to leave out (`except`), `explain` to say what a
 * label would do, and `accept`. `answered` gets the label without delay.
 */
export function askLabel(prepare, answered) {
  const own = (latest = { question: null, typed: false });
  const finish = (label) => {
    dialog.close();
    answered(label);
    enqueue(() => {
      const answer = label ?? (own.typed ? null : own.question.text || null);
      return answer === null ? null : own.question.accept(answer);
    });
  };
  const finishTyping = () => finish(input.value.trim() || null);
  const explain = () => {
    const label = input.value.trim();
    const note = label ? own.question?.explain(label) : "Type a label, or click a class.";
    byId("prompt-note").textContent = note ?? "";
  };
  const choice = (label, ...shown) =>
    element("button", { onclick: ({ detail }) => detail > 1 || finish(label) }, ...shown);

  byId("prompt-cancel").onclick = () => dialog.close();
  byId("prompt-ok").onclick = ({ detail }) => detail > 1 || finishTyping();
  input.oninput = () => {
    own.typed = true;
    explain();
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !dialog.open) return;
    event.preventDefault();
    event.stopPropagation(); // Otherwise the page would handle this Enter too.
    if (!event.repeat) finishTyping();
  };
  input.value = "";
  for (const part of ["title", "note", "classes"]) byId(`prompt-${part}`).replaceChildren();
  dialog.showModal();

  enqueue(() => {
    const { title, text = "", except } = (own.question = prepare());
    if (own !== latest) return;
    const offered = classes().filter(({ label }) => isClass(label) && label !== except);
    byId("prompt-title").textContent = title;
    byId("prompt-classes").replaceChildren(
      ...offered.map(({ label, examples }) => choice(label, thumbnail(examples[0]), chip(label))),
      choice(UNKNOWN, chip(UNKNOWN, "Unsure")),
      choice(NOISE, chip(NOISE, "Noise")),
    );
    if (!own.typed && dialog.open) {
      input.value = text;
      input.select();
    }
    explain();
  });
}
