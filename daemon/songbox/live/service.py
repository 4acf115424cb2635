"""The daemon as a service: starting, signals, reloading and the watchdog."""

import gc
import logging
import signal
import sys
import time
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path

from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.live.daemon import Daemon, Plan, make_plan
from songbox.live.earlier import EarlierSongReader
from songbox.live.metrics import make_registry
from songbox.live.outputs import Outputs
from songbox.live.preflight import channels_of
from songbox.live.realtime_client import wait_until_ready
from songbox.live.recognition import Pipelines, make_pipelines
from songbox.live.status import overview, watched
from songbox.support.processes import RELOAD_SIGNALS, STOP_SIGNALS
from songbox.support.systemd import notify
from songbox.web.room.api import RoomPage
from songbox.web.tokens import is_private, make_private

WATCHDOG_INTERVAL_S = 1.0
FIXED_KEYS = (
    "state_dir", "publish", "replay_port", "http", "secret_key", "allowed_keys", "provider", "step_ms",
)  # fmt: skip

log = logging.getLogger(__name__)


def serve(config_path: Path) -> None:
    """Run the daemon until SIGTERM or Ctrl-C, or until all its boxes are files that have ended."""
    signals: set[int] = set()
    for number in (*STOP_SIGNALS, *RELOAD_SIGNALS):
        signal.signal(number, lambda number, _: signals.add(number))
    config = load_config(config_path)
    # Opened first: a second daemon fails at once, and waiting subscribers connect while the models load.
    with (
        closing(Outputs(config)) as outputs,
        closing(RoomPage(outputs.http, Path(config.state_dir))) as room,
        closing(Daemon(make_plan(config, outputs), outputs)) as daemon,
    ):
        http, earlier = outputs.http, EarlierSongReader(daemon)
        http.registry, http.problems = make_registry(daemon), daemon.problems
        room.snapshot_of, http.overview = partial(watched, daemon), partial(overview, daemon, earlier)
        provider, run = daemon.provider, outputs.database.run
        log.info("boxes: %d; provider: %s; run: %s", len(config.box), provider, run)
        log.info(
            "events: %s; metrics: http://%s/metrics; state: %s", config.publish, config.http, config.state_dir
        )
        make_private(sys.stderr)
        log.info(
            "the room: %s", http.url if is_private(sys.stderr) else "`songbox status` prints its address"
        )
        # Neither a collection of the libraries' objects nor work on another thread may hold up a tick.
        gc.freeze()
        sys.setswitchinterval(0.0005)
        notify("READY=1")
        _run(daemon, signals, _Reloader(config_path, daemon, earlier))
        notify("STOPPING=1")
        problems = daemon.problems() if daemon.inputs.are_over else []
    if problems:
        raise SongboxError("; ".join(problems))
    log.info("stopped")


class _Reloader:
    """Loads the config again on another thread, and hands it to the daemon only if all of it works."""

    def __init__(self, path: Path, daemon: Daemon, earlier: EarlierSongReader) -> None:
        self._path, self._daemon, self._earlier = path, daemon, earlier
        self._loading: Future[tuple[Plan, Pipelines]] | None = None

    def step(self, signals: set[int]) -> None:
        if self._loading is None and not signals.isdisjoint(RELOAD_SIGNALS):
            signals.difference_update(RELOAD_SIGNALS)
            self._loading = self._daemon.outputs.background.submit(self._load)
        elif self._loading and self._loading.done():
            loaded, self._loading = self._loading, None
            if error := loaded.exception():
                log.error("not reloaded, so the running config stays: %s", error)
            else:
                self._daemon.adopt(*loaded.result())
                self._earlier.update()
                log.info("reloaded; boxes: %d", len(self._daemon.boxes))
            self._daemon.reload_fault = str(error or "")
            notify(f"STATUS={' '.join(f'not reloaded: {error}'.split()) if error else ''}")

    def _load(self) -> tuple[Plan, Pipelines]:
        config = load_config(self._path)
        for key in FIXED_KEYS:
            if getattr(config, key) != getattr(self._daemon.config, key):
                raise SongboxError(f"{self._path}: `{key}` has changed; put it back, or restart the daemon")
        routing = self._daemon.inputs.route(config.box)
        plan = make_plan(config, self._daemon.outputs)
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
        for (side, card), fault in plan.prepared.absent_cards.items():
            is_busy = any(card in dict(channels_of(box, side)) for box in self._daemon.config.box)
            for box in plan.config.box:
                is_heard = box.name in running and running[box.name].state == "listening"
                if is_heard and card in dict(channels_of(box, side)) and not is_busy:
                    raise SongboxError(fault)


def _run(daemon: Daemon, signals: set[int], reloader: _Reloader) -> None:
    watchdog_due = 0.0
    while signals.isdisjoint(STOP_SIGNALS) and not daemon.inputs.are_over:
        daemon.wait()
        daemon.tick()
        reloader.step(signals)
        # Fed only here, after a whole tick. A missing card or a full disk is nothing that a restart mends.
        if time.monotonic() > watchdog_due:
            if not daemon.outputs.are_running:
                raise SongboxError("one of the daemon's threads has died; its log is above")
            watchdog_due = time.monotonic() + WATCHDOG_INTERVAL_S
            notify("WATCHDOG=1")
