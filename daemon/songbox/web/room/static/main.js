// Keeps the page in step with the daemon, and shows when it is not.

import { Unreachable, byId, element, plural, setChildren, setText } from "/web/page.js";
import { showBox } from "./box.js";
import { poll } from "/web/polling.js";
import { chosenName, needsAttention, showRows, stateOf } from "./rows.js";
import { clock, formatMoment, rig, capitalise } from "./text.js";

const STALE_MS = 4000;

let room = null;
let freshMs = 0;
let fault = null;

function draw() {
  const isStale = Boolean(fault) || Math.abs(Date.now() - freshMs) > STALE_MS;
  document.body.classList.toggle("stale", isStale);
  if (!room && !fault) return;
  const reason =
    !fault || fault instanceof Unreachable ? "The daemon is not answering" : capitalise(fault.message);
  const since = room ? ` This is how things were at ${formatMoment(room.time)}.` : "";
  setText(byId("outage"), `Not live. ${reason}.${since} Trying again…`);
  const boxes = room?.boxes ?? [];
  const troubled = boxes.filter(needsAttention).length;
  document.title = isStale ? "Not live · songbox" : troubled ? `(${troubled}) songbox` : "songbox";
  if (!room) return;

  const listening = boxes.filter((box) => stateOf(box) === "listening").length;
  const totals = [plural(boxes.length, "box", "boxes"), `${listening} listening`];
  if (troubled) totals.push(plural(troubled, "needs attention", "need attention"));
  setText(byId("totals"), boxes.length && !isStale ? totals.join(" · ") : "");
  setText(byId("clock"), clock(room.time));
  setText(byId("disk"), room.run ? `${(room.disk_free_bytes / 1e9).toFixed(1)} GB free` : "");
  const problems = room.problems.filter((problem) => !problem.startsWith("box ")); // The rows show those.
  setChildren(
    byId("problems"),
    problems.map((problem) => element("p", {}, capitalise(problem))),
  );

  const name = chosenName();
  const chosen = name === null ? boxes[0] : boxes.find((box) => box.box === name);
  byId("no-box").hidden = Boolean(chosen) || !boxes.length;
  setText(byId("no-box"), `The daemon has no box named “${name}” now. Choose one from the list.`);
  showRows(boxes, chosen, isStale);
  showBox(room.run, chosen, isStale);
}

poll("/api/rows", {
  pauseMs: 700,
  timeoutMs: 10_000,
  show(answer, askedMs) {
    [room, freshMs, fault] = [answer, askedMs, null];
    Object.assign(rig, { time: room.time, utcOffsetS: room.utc_offset_s });
    draw();
  },
  fail(error) {
    fault = error;
    draw();
  },
});

// A daemon that hangs gives no error, and a tab that was hidden has not been asking.
setInterval(() => Math.abs(Date.now() - freshMs) > STALE_MS && draw(), 500);
document.addEventListener("visibilitychange", draw);
addEventListener("hashchange", draw);
byId("filters").addEventListener("input", draw);
