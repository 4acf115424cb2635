// The list of the latest bouts, which the user can play.

import { colourOf } from "/web/labels.js";
import { address, byId, element, plural, setChildren, setText, span } from "/web/page.js";
import { MAX_CLIP_S, play, stop } from "/web/player.js";
import { poll } from "/web/polling.js";
import { showErrorIn, formatMoment, showNotice, capitalise } from "./text.js";

const pane = byId("bouts");

export function followBouts(box, signal) {
  let buttons = new Map();
  setText(byId("bouts-title"), box.model ? "Recent bouts" : "Recent recordings");
  setText(byId("play-fault"), "");
  showNotice(pane, "Reading…");
  signal.addEventListener("abort", stop);

  function show(bouts) {
    // The list does not change under the pointer while a bout plays, so that a second click stops it.
    if (pane.matches(":hover") && pane.querySelector("[aria-pressed=true]")) return;
    if (!bouts.length) return void showNotice(pane, box.model ? "No song yet." : "No recording yet.");
    const focused = document.activeElement;
    buttons = new Map(
      bouts.map((bout) => [
        bout.start_time,
        fill(buttons.get(bout.start_time) ?? makeButton(bout), box, bout),
      ]),
    );
    const wanted = [...buttons.values()];
    if (setChildren(pane, wanted, Object.is) && wanted.includes(focused))
      focused.focus({ preventScroll: true });
  }
  const query = () => ({ box: box.box });
  poll("/api/bouts", { query, pauseMs: 2000, signal, show, fail: showErrorIn(pane) });
}

function makeButton(bout) {
  const gap = bout.labels.every((label) => [...label].length === 1) ? "" : " ";
  const labels = bout.labels.map((label) =>
    element("bdi", { style: { color: colourOf(label) } }, label + gap),
  );
  const warning = element(
    "span",
    { className: "warn", title: "It is left out of the counts" },
    "another bird",
  );
  const content = span("clipped", warning, ...(labels.length ? labels : [span("faint", "not labelled")]));
  return element("button", { className: "bout" }, span(""), span("number faint"), content);
}

function fill(button, box, bout) {
  const { start_time, end_time } = bout;
  const title = bout.syllables ? `${plural(bout.syllables, "syllable")}: ${bout.labels.join(" ")}` : "";
  setText(button.children[0], formatMoment(start_time));
  setText(button.children[1], `${(end_time - start_time).toFixed(1)} s`);
  button.querySelector(".warn").hidden = !bout.wrong_bird;
  button.disabled = !bout.is_saved;
  button.title = bout.is_saved ? title : `No recording of it is on the disk. ${title}`;
  button.onclick = async () => {
    if (button.ariaPressed === "true") return stop();
    const lengthS = Math.min(end_time - start_time, MAX_CLIP_S);
    const onProgress = (playedS) =>
      button.style.setProperty("--played", `${(100 * (playedS ?? 0)) / lengthS}%`);
    button.ariaPressed = "true";
    setText(byId("play-fault"), "");
    await play(address("/api/sound", { box: box.box, start_time, end_time }), onProgress).catch((fault) =>
      setText(byId("play-fault"), capitalise(fault.message)),
    );
    button.ariaPressed = "false";
  };
  return button;
}
