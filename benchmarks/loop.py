"""From the arrival of a trigger's deciding sample to its sound, through a JACK virtual card.

python benchmarks/loop.py MODEL SONG/ --pattern "d e" [--boxes 8] [--block 64] [--bystanders 0]

One JACK client sings into every box and records every loudspeaker, so the delay is read off the audio. The
daemon's own times only say which sound belongs to which trigger.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import psutil
from common import ROOT, SONG, label
from live import cpu_used_s, write_boxes

from songbox.model import load_model
from songbox.recordings.audio import read_audio
from songbox.song import SAMPLE_RATE

sys.path.append(str(ROOT / "tests/helpers"))
from booth import CARD, SECOND_CARD, booth, sound_starts
from rig import Rig, stored, wait_for
from sound_servers import jack_server, private_env

LATEST_MS = 100  # so lax that slow playbacks are measured, not dropped
PULSE_MS = 2


def loop(work):
    from accuracy import default_training

    model, song = default_training(work, "gy6or6").path, SONG / "gy6or6" / "test"
    return {
        "8 boxes": measure(model, song, "d e"),
        "8 boxes, played on another card": measure(model, song, "d e", other_card=True),
        "8 boxes, blocks of 128": measure(model, song, "d e", block=128),
        "8 boxes beside 56 others": measure(model, song, "d e", bystanders=56),
    }


def measure(model, song, pattern, boxes=8, block=64, bystanders=0, other_card=False, seconds=90.0):
    """Every box has a model file of its own, and a target. `bystanders` are further boxes that play files.

    With `other_card`, a second JACK client is the card with the loudspeakers.
    """
    with tempfile.TemporaryDirectory() as name, private_env() as env:
        folder = Path(name)
        tables = write_boxes(folder, [(model, song)], boxes + bystanders, seconds, silent=False)
        songs = [read_audio(table.pop("file")) for table in tables[:boxes]]
        for channel, table in enumerate(tables[:boxes], 1):
            target = {"name": "target", "pattern": pattern, "play": "pulse", "duration_ms": PULSE_MS}
            target |= {"output_channel": channel, "max_delay_ms": LATEST_MS}
            target |= {"output_device": SECOND_CARD if other_card else CARD}
            table.update(device=CARD, channel=channel, target=[target])
        for table in tables[boxes:]:
            table["loop"] = True
        microphones = np.stack(songs, axis=1)
        (folder / "second").mkdir()
        second = booth(folder / "second", env, np.zeros_like(microphones), SAMPLE_RATE, block)
        with (
            jack_server(env, SAMPLE_RATE, block, realtime=True, timeout_ms=100),
            booth(folder, env, microphones, SAMPLE_RATE, block) as sing,
            second if other_card else nullcontext() as listen,
            Rig(folder, tables, env, provider="cpu") as rig,
        ):
            wait_for(lambda: rig.metric("songbox_targets_armed") == boxes, lambda: rig.log)
            time.sleep(1)
            processes = [main := psutil.Process(rig.process.pid), *main.children(recursive=True)]
            start, cpu_before_s = time.time(), cpu_used_s(processes)
            heard = _sing_and_listen(sing, listen, block) if listen else sing()
            cpu_cores = (cpu_used_s(processes) - cpu_before_s) / (time.time() - start)
            rig.stop()
        triggers = stored(folder, "triggers")
        delays_ms = [
            delay_ms
            for column, (table, audio) in enumerate(zip(tables, songs, strict=False))
            for delay_ms in _delays_ms(rig, table, audio, heard.loudspeakers[:, column], heard.times, block)
        ]
    gaps = rig.select("status", state="gap", box=tables[0]["name"])
    gaps = [gap for gap in gaps if heard.times[0] < gap["time"] < heard.times[-1]]
    median_ms, p99_ms, highest_ms = np.percentile(delays_ms, [50, 99, 100]).round(2).tolist()
    return {
        "boxes": boxes,
        "block_samples": block,
        "block_ms": 1000 * block / SAMPLE_RATE,
        "outcomes": Counter(row["outcome"] for row in triggers if row["decided_time"] < heard.times[-1]),
        "sounds_heard": sum(len(sound_starts(each)) for each in heard.loudspeakers.T),
        "sounds_timed": len(delays_ms),
        "median_ms": median_ms,
        "p99_ms": p99_ms,
        "highest_ms": highest_ms,
        "gaps": [(gap["detail"], gap["lost_samples"]) for gap in gaps],
        "cpu_cores": round(cpu_cores, 3),
    }


def _sing_and_listen(sing, listen, block):
    """The two clients begin a few blocks apart, which their times tell."""
    with ThreadPoolExecutor(1) as thread:
        other, heard = thread.submit(listen), sing()
    loudspeakers, times = other.result()
    blocks = round(np.median(times - heard.times) * SAMPLE_RATE / block)
    return heard._replace(loudspeakers=np.roll(loudspeakers, blocks * block, axis=0))


def _delays_ms(rig, table, song, loudspeaker, times, block):
    """A block arrives when its last sample is due, and a block that is handed over then starts to sound."""
    (offline,) = label(load_model(table["model"]), [(song, None)])
    onsets, sounds = np.array([each.onset_sample for each in offline]), sound_starts(loudspeaker)
    syllables = rig.select("syllable", box=table["name"])
    breaks = [
        status["sample"] for status in rig.select("status", box=table["name"]) if status["lost_samples"]
    ]

    def near(frames, unix_s):
        return frames[np.abs(frames - block * np.searchsorted(times, unix_s)).argmin()]

    # The song's own onsets tie the daemon's count of samples to the song's frames, anew after any gap.
    stretches = np.searchsorted(breaks, [each["onset_sample"] for each in syllables], "right")
    shifts = np.array([near(onsets, each["onset_time"]) - each["onset_sample"] for each in syllables])
    for trigger in rig.select("trigger", box=table["name"], outcome="played"):
        own = shifts[stretches == np.searchsorted(breaks, trigger["onset_sample"], "right")]
        if len(own) and times[0] < trigger["decided_time"] < times[-1] - LATEST_MS / 1000:
            decided = trigger["decided_sample"] + np.median(own)
            yield 1000 * (near(sounds, trigger["decided_time"]) + block - decided) / SAMPLE_RATE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("song")
    parser.add_argument("--pattern", required=True)
    parser.add_argument("--boxes", type=int, default=8, choices=range(1, 9))
    parser.add_argument("--block", type=int, default=64, help="JACK's period, in samples")
    parser.add_argument("--bystanders", type=int, default=0, help="further singing boxes, without targets")
    parser.add_argument("--other-card", action="store_true", help="play on a second card")
    parser.add_argument("--seconds", type=float, default=90)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
