"""Reloads the config while the daemon runs, on SIGHUP or for `songbox reload`."""

import logging
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue

from songbox.capture.devices import Side
from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.live.daemon import Daemon, Plan, make_plan
from songbox.live.earlier import EarlierSongReader
from songbox.live.preflight import channels_of
from songbox.live.realtime_client import wait_until_ready
from songbox.live.recognition import Pipelines, make_pipelines
from songbox.support.processes import RELOAD_SIGNALS
from songbox.support.systemd import notify

FIXED_KEYS = (
    "state_dir", "publish", "replay_port", "http", "secret_key", "allowed_keys", "provider", "step_ms",
)  # fmt: skip

log = logging.getLogger(__name__)


class ReloadRequests:
    """Takes requests from the HTTP server's threads to the live loop."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Future[list[str]]] = SimpleQueue()

    def ask(self) -> list[str]:
        """Waits for the outcome of a reload that begins after this call."""
        outcome: Future[list[str]] = Future()
        self._queue.put(outcome)
        return outcome.result()

    def take(self) -> list[Future[list[str]]]:
        return [self._queue.get() for _ in range(self._queue.qsize())]


class Reloader:
    """Loads the config again on another thread, and hands it to the daemon only if all of it works."""

    def __init__(
        self, path: Path, daemon: Daemon, earlier: EarlierSongReader, requests: ReloadRequests
    ) -> None:
        self._path, self._daemon, self._earlier, self._requests = path, daemon, earlier, requests
        self._loading: Future[tuple[Plan, Pipelines]] | None = None
        self._outcomes: list[Future[list[str]]] = []  # of the requests that this loading answers

    def step(self, signals: set[int]) -> None:
        if self._loading is None:
            self._outcomes = self._requests.take()
            if self._outcomes or not signals.isdisjoint(RELOAD_SIGNALS):
                signals.difference_update(RELOAD_SIGNALS)
                self._loading = self._daemon.outputs.background.submit(self._load)
        elif self._loading.done():
            loaded, self._loading = self._loading, None
            if error := loaded.exception():
                self._refuse(error)
            else:
                self._adopt(*loaded.result())

    def _refuse(self, error: BaseException) -> None:
        self._daemon.reload_fault = str(error)
        log.error("not reloaded, so the running config stays: %s", error)
        notify(f"STATUS=not reloaded: {' '.join(str(error).split())}")
        for outcome in self._outcomes:
            outcome.set_exception(SongboxError(str(error)))

    def _adopt(self, plan: Plan, pipelines: Pipelines) -> None:
        absent = [fault for card, fault in plan.prepared.absent_cards.items() if not self._is_in_use(*card)]
        self._daemon.adopt(plan, pipelines)
        self._earlier.update()
        self._daemon.reload_fault = ""
        log.info("reloaded; boxes: %d", len(self._daemon.boxes))
        notify("STATUS=")
        summary = f"Reloaded {self._path.absolute()}; boxes: {len(self._daemon.boxes)}"
        for outcome in self._outcomes:
            outcome.set_result([summary, *absent, *plan.prepared.advice])

    def _is_in_use(self, side: Side, card: str) -> bool:
        """The daemon's own cards are busy, and so are in no list of cards."""
        return any(card in dict(channels_of(box, side)) for box in self._daemon.config.box)

    def _load(self) -> tuple[Plan, Pipelines]:
        config = load_config(self._path)
        for key in FIXED_KEYS:
            if getattr(config, key) != getattr(self._daemon.config, key):
                raise SongboxError(f"{self._path}: `{key}` has changed; put it back, or restart the daemon")
        plan = make_plan(config, self._daemon.outputs)
        routing = self._daemon.inputs.route(config.box, plan.prepared.same_cards)
        self._refuse_new_faults(plan)
        running = self._daemon.recognition.pipelines.real_time
        pipelines = make_pipelines(plan.prepared, routing, running)
        # The old targets go on until the new ones are ready, so that no label is missed.
        wait_until_ready([each for each in pipelines.real_time if each not in running])
        return plan, pipelines

    def _refuse_new_faults(self, plan: Plan) -> None:
        """At the start these are borne. Here there is something better to go on with."""
        running = self._daemon.boxes
        for name, fault in plan.prepared.bad_models.items():
            if name not in running or running[name].monitors.faults["bad_model"] != fault:
                raise SongboxError(f"box {name}: `model`: {fault}")
        for name, fault in plan.prepared.bad_baselines.items():
            if name not in running or running[name].monitors.faults["bad_baseline"] != fault:
                raise SongboxError(f"box {name}: `baseline`: {fault}")
        for name, fault in plan.prepared.bad_playlists.items():
            if name not in running or running[name].player.config_fault != fault:
                raise SongboxError(f"box {name}: {fault}")
        for (side, card), fault in plan.prepared.absent_cards.items():
            for box in plan.config.box:
                is_heard = box.name in running and running[box.name].state == "listening"
                if is_heard and card in dict(channels_of(box, side)) and not self._is_in_use(side, card):
                    raise SongboxError(fault)
