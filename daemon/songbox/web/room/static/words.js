// Times and messages in words. Times are the rig's, wherever the browser is.

import { Unreachable, element } from "/web/page.js";

export const NO_MODEL = "This box has no model, so its song is recorded but not labelled.";

export const rig = { time: 0, utcOffsetS: 0 };

/** A Date whose UTC fields are the rig's clock. */
export const local = (time, utcOffsetS = rig.utcOffsetS) => new Date((time + utcOffsetS) * 1000);

export const clock = (time) => local(time).toISOString().slice(11, 19);

export const day = (date) =>
  date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** The time, with its date unless that is today. */
export const moment = (time) =>
  day(local(time)) === day(local(rig.time)) ? clock(time) : `${day(local(time))} ${clock(time).slice(0, 5)}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const say = (pane, text) => pane.replaceChildren(element("p", { className: "empty" }, text));

/** Puts a refusal in place of a pane's content. An outage is the whole page's to show. */
export const complainIn = (pane) => (fault) =>
  fault instanceof Unreachable || say(pane, sentence(fault.message));

/** Leaves equal text alone, so that it can be selected. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setChildren(node, children) {
  const isSame =
    node.children.length === children.length && children.every((c, n) => c.isEqualNode(node.children[n]));
  if (!isSame) node.replaceChildren(...children);
}
