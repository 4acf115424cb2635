// The list of classes, each with its most typical syllables.

import { byName, chip, UNKNOWN } from "/web/labels.js";
import { byId, element, number, plural, span } from "/web/page.js";
import { className, NOISE, onRender, syllablePicture, store } from "./store.js";

const WINDOW_S = 0.13;
const NOTES = {
  [NOISE]: "Out of the files, so training learns these as not song. Relabel one to bring it back.",
  [UNKNOWN]: "Training ignores these. Label those you can, and mark the rest as noise if they are not song.",
};

export const isClass = (label) => label !== NOISE && label !== UNKNOWN;

export const classOf = (label) => store.state.classes.find((own) => own.label === label);

/** The words Noise and Unsure start no class, but the `renamed` class may change its letter case. */
export function parseLabel(word, renamed) {
  const words = new Map(Object.entries(store.state.reserved_labels));
  const isOwnName = word.toLowerCase() === renamed?.toLowerCase();
  return classOf(word) || isOwnName ? word : (words.get(word.toLowerCase()) ?? word);
}

const byRank = (a, b) => [UNKNOWN, NOISE].indexOf(a) - [UNKNOWN, NOISE].indexOf(b) || byName(a, b);

/** Returns the next or the previous class, even if this one has just been emptied. */
export function classBeside(label, by) {
  const labels = classes().map((own) => own.label);
  if (by < 0) labels.reverse();
  const place = labels.indexOf(label);
  const next =
    place < 0 ? labels.find((own) => label !== null && by * byRank(own, label) > 0) : labels[place + 1];
  return next ?? labels[0] ?? null;
}

/** Classes are sorted by name, with `?` and the noise last. */
export const classes = () => store.state.classes.toSorted((a, b) => byRank(a.label, b.label));

export function thumbnail(syllable) {
  const { src, before, after } = syllablePicture(syllable, WINDOW_S, 50);
  const style = { clipPath: `inset(0 ${after} 0 ${before})` };
  return span("thumbnail", element("img", { loading: "lazy", alt: "", src, style }));
}

function row({ label, count, examples, similar_to }, open) {
  const hint = similar_to !== null && span("warn", `≈ ${similar_to}`);
  const about = element(
    "div",
    { className: "about" },
    chip(label, className(label)),
    span("faint clipped", number(count), hint),
  );
  const properties = { className: "class", ariaCurrent: label === store.label, onclick: () => open(label) };
  return element("div", properties, about, ...examples.map(thumbnail));
}

function heading() {
  if (store.label === null) return [store.state.picks ? "Picked syllables" : "Most doubtful of all classes"];
  const noun = isClass(store.label) ? "syllable" : "sound";
  return [chip(store.label, className(store.label)), ` ${plural(classOf(store.label)?.count ?? 0, noun)}`];
}

function picksNote() {
  const { picks, picks_left } = store.state;
  if (!picks_left) return [span("good", `All ${number(picks)} are checked.`)];
  return [`${number(picks_left)} of ${number(picks)} left. Confirm each with . or give it the right label.`];
}

function note() {
  const own = classOf(store.label);
  if (!store.state.classes.length) return ["No syllables yet: drag across one below."];
  if (store.label === null && store.state.picks) return picksNote();
  if (store.state.measured < 1) return [`Comparing sounds… ${Math.floor(store.state.measured * 100)}%`];
  if (store.label === null) return ["Confirm or relabel each, until they all look right."];
  if (!own) return ["None left. PageDown opens the next class."];
  if (!isClass(own.label)) return [NOTES[own.label]];
  return own.similar_to === null ? [] : [span("warn", "Sounds much like "), chip(own.similar_to)];
}

/** `open` is called with the label of a class that was clicked. */
export function showClasses(open) {
  let shown = null;
  let shownLabel = null;
  onRender(() => {
    byId("class-name").replaceChildren(...heading());
    byId("class-note").replaceChildren(...note());
    if (store.state.picks) byId("doubtful").textContent = "Picked syllables";
    byId("doubtful").ariaCurrent = byId("order").hidden = store.label === null;

    const wanted = JSON.stringify([store.state.classes, store.label, byId("brightness").value]);
    if (wanted === shown) return;
    byId("classes").replaceChildren(...classes().map((each) => row(each, open)));
    if (shownLabel !== store.label) {
      byId("classes").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    }
    [shown, shownLabel] = [wanted, store.label];
  });
}
