// Formats times and messages. Times are the rig's, wherever the browser is.

import { Unreachable, element } from "/web/page.js";

export const NO_MODEL = "This box has no model, so its song is recorded but not labelled.";

export const rig = { time: 0, utcOffsetS: 0 };

/** Returns a Date whose UTC fields are the rig's clock. */
export const local = (time, utcOffsetS = rig.utcOffsetS) => new Date((time + utcOffsetS) * 1000);

export const clock = (time) => local(time).toISOString().slice(11, 19);

export const day = (date) =>
  date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** The date is left out if it is today. */
export const formatMoment = (time) =>
  day(local(time)) === day(local(rig.time)) ? clock(time) : `${day(local(time))} ${clock(time).slice(0, 5)}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const showNotice = (pane, text) => pane.replaceChildren(element("p", { className: "empty" }, text));

/** A refusal replaces a pane's content. The page as a whole shows an outage. */
export const showErrorIn = (pane) => (fault) =>
  fault instanceof Unreachable || showNotice(pane, capitalise(fault.message));
