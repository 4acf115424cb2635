"""The real daemon, from the card's ring on, under a simulated clock."""

import time
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest import mock

from songbox.capture.ring import MAX_BLOCK
from songbox.live.daemon import Daemon, make_plan
from songbox.live.outputs import Outputs
from songbox.live.recognition import make_pipelines
from songbox.song import SAMPLE_RATE


class _NoProcess:
    """Stands where the card's process would be."""

    def __init__(self, *_):
        pass

    def is_alive(self):
        return True

    def kill(self, *_):
        pass


class SimulatedRig:
    """All the boxes are on one card, which starts at the clock's zero."""

    def __init__(self, daemon, clock):
        self.daemon, self.outputs, self._clock = daemon, daemon.outputs, clock
        self._ring = daemon.inputs.sources[0].ring

    def start(self):
        self._ring.header.origin = 1
        self.daemon.tick()

    def play(self, audio, at_s=0):
        """Takes a row for each channel. The card drops out until `at_s`. Returns the first sample."""
        if self._ring.header.end < at_s * SAMPLE_RATE:
            self._ring.skip_to(round(at_s * SAMPLE_RATE))
        first = int(self._ring.header.end)
        for at in range(0, audio.shape[1], MAX_BLOCK):
            self._ring.write(audio[:, at : at + MAX_BLOCK])
            self._clock.s = self._ring.header.end / SAMPLE_RATE + 0.001
            self.daemon.tick()
            # A real bird gives the disk time to keep up.
            while self.outputs.song_writer.waiting_samples > 60 * SAMPLE_RATE:
                time.sleep(0.01)
        return first

    def reload(self, config):
        plan = make_plan(config, self.outputs)
        routing = self.daemon.inputs.route(config.box, plan.prepared.same_cards)
        self.daemon.adopt(plan, make_pipelines(plan.prepared, routing))

    def settle(self):
        """Waits for the disk and the baselines, for which real hours would have left time."""
        song = self.outputs.song_writer
        while self.outputs.database.backlog or any(each.is_finished for each in list(song._recordings)):
            time.sleep(0.02)
        for box in self.daemon.boxes.values():
            box.grammar.follow_baseline()
            while box.grammar._fitting:
                time.sleep(0.02)
                box.grammar.follow_baseline()


@contextmanager
def simulated_rig(config, start_time):
    clock = SimpleNamespace(s=0.0)
    with (
        # A pipe that is polled would wait for ever on a clock that stands still.
        mock.patch("multiprocessing.connection.time", SimpleNamespace(monotonic=time.monotonic)),
        mock.patch("time.time", lambda: start_time + clock.s),
        mock.patch("songbox.support.windows.precise_time", lambda: start_time + clock.s, create=True),
        mock.patch("time.monotonic", lambda: 1 + clock.s),
        mock.patch("time.perf_counter", lambda: 1 + clock.s),
        mock.patch("songbox.capture.card_source.ChildProcess", _NoProcess),
        mock.patch("songbox.live.preflight.list_devices", lambda *_: []),
        closing(Outputs(config)) as outputs,
        closing(Daemon(make_plan(config, outputs), outputs)) as daemon,
    ):
        yield SimulatedRig(daemon, clock)
