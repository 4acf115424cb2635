// The latest bouts, to play.

import { colourOf } from "/web/labels.js";
import { address, byId, counted, element } from "/web/page.js";
import { play, stop } from "/web/player.js";
import { poll } from "./polling.js";
import { complainIn, moment, say, sentence, setText } from "./words.js";

const MAX_PLAYED_S = 60; // as in bouts.py

const pane = byId("bouts");

export function followBouts(box, signal) {
  let buttons = new Map();
  setText(byId("bouts-title"), box.model ? "Recent bouts" : "Recent recordings");
  setText(byId("play-fault"), "");
  say(pane, "Reading…");
  signal.addEventListener("abort", stop);

  function show(clips) {
    // The list holds still under the pointer while a bout plays, so that a second click stops it.
    if (pane.matches(":hover") && pane.querySelector("[aria-pressed=true]")) return;
    if (!clips.length) return void say(pane, box.model ? "No song yet." : "No recording yet.");
    const focused = document.activeElement;
    buttons = new Map(
      clips.map((clip) => [clip.start_time, fill(buttons.get(clip.start_time) ?? make(clip), box, clip)]),
    );
    const wanted = [...buttons.values()];
    if (
      wanted.length !== pane.children.length ||
      wanted.some((button, place) => button !== pane.children[place])
    ) {
      pane.replaceChildren(...wanted);
      if (wanted.includes(focused)) focused.focus({ preventScroll: true });
    }
  }
  poll({
    path: "/api/bouts",
    query: () => ({ box: box.box }),
    pauseMs: 2000,
    signal,
    show,
    fail: complainIn(pane),
  });
}

function make(clip) {
  const gap = clip.labels.every((label) => [...label].length === 1) ? "" : " ";
  const labels = clip.labels.map((label) =>
    element("bdi", { style: { color: colourOf(label) } }, label + gap),
  );
  const cells = [element("span"), element("span", { className: "number faint" })];
  return element(
    "button",
    { className: "bout" },
    ...cells,
    element(
      "span",
      { className: "clipped" },
      element("span", { className: "warn", title: "It is left out of the counts" }, "another bird"),
      ...(labels.length ? labels : [element("span", { className: "faint" }, "not labelled")]),
    ),
  );
}

function fill(button, box, clip) {
  const { start_time, end_time } = clip;
  const sung = clip.syllables ? `${counted(clip.syllables, "syllable")}: ${clip.labels.join(" ")}` : "";
  setText(button.children[0], moment(start_time));
  setText(button.children[1], `${(end_time - start_time).toFixed(1)} s`);
  button.querySelector(".warn").hidden = !clip.wrong_bird;
  button.disabled = !clip.is_saved;
  button.title = clip.is_saved ? sung : `No recording of it is on the disk. ${sung}`;
  button.onclick = async () => {
    if (button.ariaPressed === "true") return stop();
    const lengthS = Math.min(end_time - start_time, MAX_PLAYED_S);
    const follow = (playedS) => button.style.setProperty("--played", `${(100 * (playedS ?? 0)) / lengthS}%`);
    button.ariaPressed = "true";
    setText(byId("play-fault"), "");
    await play(address("/api/sound", { box: box.box, start_time, end_time }), follow).catch((fault) =>
      setText(byId("play-fault"), sentence(fault.message)),
    );
    button.ariaPressed = "false";
  };
  return button;
}
