// A label looks the same wherever it is shown.

import { element } from "./page.js";

export const UNKNOWN = "?";

const GOLDEN_ANGLE = 137.508; // Neighbours in the alphabet get very different hues.

/** Returns a light colour that depends on the label's text alone. */
export function colourOf(label) {
  if (label === UNKNOWN || !label) return "#a9a9b8";
  const number = [...label].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  return `oklch(${[0.72, 0.8, 0.88][number % 3]} 0.14 ${(number * GOLDEN_ANGLE) % 360})`;
}

export const chip = (label, text = label, background = colourOf(label)) =>
  element("span", { className: "chip", title: text, style: { background } }, text);

/** Orders labels as people do, with 2 before 10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;
