// The list of classes, each with its most typical syllables.

import { byName, chip, UNKNOWN } from "/web/labels.js";
import { byId, counted, element } from "/web/page.js";
import { className, NOISE, onPaint, portrait, store } from "./store.js";

const WINDOW_S = 0.13;
const NOTES = {
  [NOISE]: "Out of the files, so training learns these as not song. Relabel one to bring it back.",
  [UNKNOWN]: "Training ignores these. Label those you can, and mark the rest as noise if they are not song.",
};

export const isSyllable = (label) => label !== NOISE && label !== UNKNOWN;

export const classOf = (label) => store.state.classes.find((own) => own.label === label);

/** By name, with `?` and the noise last. */
export function classes() {
  const rank = ({ label }) => [UNKNOWN, NOISE].indexOf(label);
  return store.state.classes.toSorted((a, b) => rank(a) - rank(b) || byName(a.label, b.label));
}

/** A small picture of the syllable alone. */
export function thumbnail(syllable) {
  const { src, before, after } = portrait(syllable, WINDOW_S, 50);
  const style = { clipPath: `inset(0 ${after} 0 ${before})` };
  return element(
    "span",
    { className: "thumbnail" },
    element("img", { loading: "lazy", alt: "", src, style }),
  );
}

function row({ label, count, examples, twin }, open) {
  const hint = twin !== null && element("span", { className: "warn" }, `≈ ${twin}`);
  const about = element(
    "div",
    { className: "about" },
    chip(label, className(label)),
    element("span", { className: "faint clipped" }, count.toLocaleString("en"), hint),
  );
  const properties = { className: "class", ariaCurrent: label === store.label, onclick: () => open(label) };
  return element("div", properties, about, ...examples.map(thumbnail));
}

function note({ label, twin }) {
  if (store.state.measured < 1) return [`Comparing sounds… ${Math.floor(store.state.measured * 100)}%`];
  if (!isSyllable(label)) return [NOTES[label]];
  return twin === null ? [] : [element("span", { className: "warn" }, "Sounds much like "), chip(twin)];
}

/** `open` is called with the label of a class that was clicked. */
export function showClasses(open) {
  let shown = null;
  let shownLabel = null;
  onPaint(() => {
    const own = classOf(store.label);
    const noun = isSyllable(store.label) ? "syllable" : "sound";
    const heading = own ? [chip(own.label, className(own.label)), ` ${counted(own.count, noun)}`] : [];
    byId("class-name").replaceChildren(...heading);
    byId("class-note").replaceChildren(...(own ? note(own) : ["No syllables yet: drag across one below."]));

    const wanted = JSON.stringify([store.state.classes, store.label, byId("brightness").value]);
    if (wanted === shown) return;
    byId("classes").replaceChildren(...classes().map((each) => row(each, open)));
    if (shownLabel !== store.label) {
      byId("classes").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    }
    [shown, shownLabel] = [wanted, store.label];
  });
}
