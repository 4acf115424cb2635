// Repeats a request to the server.

import { get } from "./page.js";

const DEBOUNCE_MS = 120; // Stepping through a list of boxes sends no request for those on the way.

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * Sends one request at a time, and none from a hidden tab, until `signal` aborts.
 * `show` gets each answer with the time of its request, and may return a pause other than `pauseMs`.
 */
export async function poll(path, { query = () => ({}), pauseMs, show, fail, signal, timeoutMs = 40_000 }) {
  if (signal) await sleep(DEBOUNCE_MS);
  for (await untilVisible(); !signal?.aborted; await untilVisible()) {
    const askedMs = Date.now();
    const limit = AbortSignal.any([AbortSignal.timeout(timeoutMs), signal].filter(Boolean));
    const outcome = await get(path, query(), { signal: limit }).then(
      (answer) => ({ answer }),
      (fault) => ({ fault }),
    );
    if (signal?.aborted) return;
    if (outcome.fault) fail(outcome.fault);
    await sleep(outcome.fault ? 1000 : ((await show(outcome.answer, askedMs)) ?? pauseMs));
  }
}
