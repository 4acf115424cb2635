"""Closed loop on the mock USB card, with and without real-time priority, on an idle and a busy computer.

python benchmarks/usb_card.py [--busy] [--no-rights] [--other-card] [--seconds 25]

One box hears synthetic song, and has 40 sounds played at the default `max_delay_ms`. Whether a sound was
whole, and when it began, is read off the card's output.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from common import ROOT
from live import cpu_used_s

from songbox.demo import synth

sys.path.append(str(ROOT / "tests/helpers"))
from booth import sound_starts
from mock_card import MockCard
from rig import Rig, box, stored, wait_for
from rights import without_rights
from sound_servers import private_env, running

SOUNDS = 40
SOUND_MS = 50


def usb_card(_work):
    return {
        f"{'busy' if busy else 'idle'}, {'no rights' if no_rights else 'real-time priority'}": measure(
            busy, no_rights
        )
        for busy in (False, True)
        for no_rights in (False, True)
    }


def measure(busy, no_rights, other_card=False, seconds=25.0):
    """A `busy` computer has a process for each core that never rests."""
    song = synth.sing(0, seconds, 3)[0]
    target = {"name": "t", "pattern": ".", "refractory_ms": 300, "play": "pulse", "duration_ms": SOUND_MS}
    target |= {"output_channel": 1, "output_device": "speakers" if other_card else "usb"}
    with tempfile.TemporaryDirectory() as folder, private_env() as env, ExitStack() as stack:
        card = MockCard("usb", env, inputs=2, outputs=2)
        speakers = MockCard("speakers", env, inputs=0, outputs=2, ppm=-100) if other_card else card
        start_rig = partial(Rig, Path(folder), [box("box1", device="usb", channel=1, target=[target])], env)
        rig = stack.enter_context(without_rights(start_rig) if no_rights else start_rig())
        rig.expect("status", state="listening")
        wait_for(lambda: rig.metric("songbox_targets_armed") or rig.alerts("box1"))
        for _ in range(os.cpu_count() if busy else 0):
            stack.enter_context(running([sys.executable, "-c", "while True: pass"]))
        time.sleep(2)
        processes = [main := psutil.Process(rig.process.pid), *main.children(recursive=True)]
        start, cpu_before_s = time.time(), cpu_used_s(processes)
        card.play({1: song})
        cpu_cores = (cpu_used_s(processes) - cpu_before_s) / (time.time() - start)
        stated_s, end = rig.metric("songbox_output_delay_seconds"), time.time()
        rig.stop()
        triggers = stored(Path(folder), "triggers")[:SOUNDS]
    rate, output = speakers.state.rate, speakers.played()[:, 0]
    starts = sound_starts(output, rate // 10)
    whole = np.array([at for at in starts if output[at : at + rate * SOUND_MS // 1000].all()])
    times = time.time() - time.monotonic() + speakers.state.epoch + whole / rate / speakers.state.speed
    delays_ms = {
        index: 1000 * delay_s
        for index, trigger in enumerate(triggers)
        for delay_s in times - trigger["decided_time"]
        if 0 < delay_s < 0.1
    }
    gaps = [gap for gap in rig.select("status", state="gap") if start < gap["time"] < end]
    return {
        "gaps": len(gaps),
        "lost_s": sum(gap["lost_samples"] for gap in gaps) / 32_000,
        "outcomes": Counter(trigger["outcome"] for trigger in triggers),
        "whole_sounds": len(delays_ms),
        "wrongly_played": sum(
            trigger["outcome"] == "played" and index not in delays_ms
            for index, trigger in enumerate(triggers)
        ),
        "median_and_highest_ms": np.percentile([*delays_ms.values()] or [np.nan], [50, 100])
        .round(1)
        .tolist(),
        "stated_ms": stated_s and 1000 * stated_s,
        "cpu_cores": round(cpu_cores, 3),
        "load_average": round(os.getloadavg()[0], 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--no-rights", action="store_true", help="without real-time priority")
    parser.add_argument("--other-card", action="store_true", help="play on a second card")
    parser.add_argument("--seconds", type=float, default=25)
    print(json.dumps(measure(**vars(parser.parse_args()))))
