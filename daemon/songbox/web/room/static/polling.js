// Asking the daemon again and again.

import { get } from "/web/page.js";

const PATIENCE_MS = 40_000;
const SETTLE_MS = 120; // so that running down the list asks nothing about the boxes on the way

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

async function untilVisible() {
  while (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

/**
 * One request at a time, and none from a hidden tab, until `signal` aborts.
 * `show` gets each answer with the time that it was asked for, and may return a pause other than `pauseMs`.
 */
export async function poll({
  path,
  query = () => ({}),
  pauseMs,
  show,
  fail,
  signal,
  patienceMs = PATIENCE_MS,
}) {
  if (signal) await sleep(SETTLE_MS);
  for (await untilVisible(); !signal?.aborted; await untilVisible()) {
    const askedMs = Date.now();
    const limit = AbortSignal.any([AbortSignal.timeout(patienceMs), signal].filter(Boolean));
    const outcome = await get(path, query(), { signal: limit }).then(
      (answer) => ({ answer }),
      (fault) => ({ fault }),
    );
    if (signal?.aborted) return;
    if (outcome.fault) fail(outcome.fault);
    await sleep(outcome.fault ? 1000 : ((await show(outcome.answer, askedMs)) ?? pauseMs));
  }
}
