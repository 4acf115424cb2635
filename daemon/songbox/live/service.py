"""The daemon as a service: starting, signals and the watchdog."""

import gc
import logging
import signal
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.live.daemon import Daemon, make_plan
from songbox.live.earlier import EarlierSongReader
from songbox.live.metrics import make_registry
from songbox.live.outputs import Outputs
from songbox.live.reloader import Reloader, ReloadRequests
from songbox.live.status import overview, watched
from songbox.support import windows
from songbox.support.processes import RELOAD_SIGNALS, STOP_SIGNALS
from songbox.support.systemd import notify
from songbox.web.control import ControlRoutes
from songbox.web.room.api import RoomPage
from songbox.web.tokens import is_private, make_private

WATCHDOG_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


def serve(config_path: Path) -> None:
    """Run the daemon until it is asked to stop, or until all its boxes are files that have ended."""
    signals: set[int] = set()
    for number in (*STOP_SIGNALS, *RELOAD_SIGNALS):
        signal.signal(number, lambda number, _: signals.add(number))
    stop = partial(signals.add, signal.SIGTERM)
    if sys.platform == "win32":
        windows.on_console_close(stop)
        windows.stay_awake()
    config, requests = load_config(config_path), ReloadRequests()
    # Opened first: a second daemon fails at once, and waiting subscribers connect while the models load.
    with ExitStack() as closed_last, ExitStack() as stack:
        outputs, state_dir = stack.enter_context(closing(Outputs(config))), Path(config.state_dir)
        room = stack.enter_context(closing(RoomPage(outputs.http, state_dir)))
        closed_last.callback(ControlRoutes(outputs.http, state_dir, config_path, requests.ask, stop).close)
        daemon = stack.enter_context(closing(Daemon(make_plan(config, outputs), outputs)))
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
        _run(daemon, signals, Reloader(config_path, daemon, earlier, requests))
        notify("STOPPING=1")
        problems = daemon.problems() if daemon.inputs.are_over else []
    if problems:
        raise SongboxError("; ".join(problems))
    log.info("stopped")


def _run(daemon: Daemon, signals: set[int], reloader: Reloader) -> None:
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
