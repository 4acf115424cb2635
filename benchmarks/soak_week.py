"""A simulated week of 8 boxes: is memory flat, and is all that was published also stored?

python benchmarks/soak_week.py [--days 7] [--heard-s 12] [--every-s 600]

Everything from the card's ring on is the real daemon, recogniser included, under a simulated clock. To save
time the simulated card gives `--heard-s` of nearly unbroken song in every `--every-s`, and drops out for the
rest. Make the two equal for a week without a gap, which takes hours.
"""

import argparse
import json
import logging
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from prometheus_client import generate_latest

import songbox
from songbox.capture.ring import MAX_BLOCK
from songbox.config import load_config
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.live.metrics import make_registry
from songbox.song import SAMPLE_RATE

sys.path.append(str(Path(__file__).parent.parent / "tests/helpers"))
from simulation import simulated_rig

BOXES = 8
SONG_S = 61


def soak(days=7.0, heard_s=12, every_s=600):
    song = np.stack([synth.sing(0, SONG_S, seed)[0] for seed in range(BOXES)])
    boxes = [
        {"name": f"box{n}", "bird": f"bird{n}", "model": MODEL_PATH, "device": "simulated", "channel": n + 1}
        for n in range(BOXES)
    ]
    cpu_before_s, published, memory_mb = time.process_time(), Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(write_config(Path(folder), boxes, step_ms=128, keep_song_days=1))
        events = songbox.subscribe(config.publish, topics=["syllable/", "bout/", "status/box7/"])
        subscriber = threading.Thread(target=_count, args=(events, published), daemon=True)
        subscriber.start()
        with simulated_rig(config, time.time()) as rig:
            outputs, registry, played = rig.outputs, make_registry(rig.daemon), 0
            while not outputs.publisher.has_new_subscriber():
                time.sleep(0.05)
            rig.start()
            for episode_s in range(0, round(days * 86_400), every_s):
                for _ in range(heard_s * SAMPLE_RATE // MAX_BLOCK):
                    rig.play(song[:, played % song.shape[1] :][:, :MAX_BLOCK], episode_s)
                    played += MAX_BLOCK
                generate_latest(registry)
                if episode_s >= 3600:
                    memory_mb.append(psutil.Process().memory_info().rss / 1e6)
        subscriber.join(60)
        with closing(sqlite3.connect(outputs.database.path)) as database:
            stored = {
                kind: database.execute(f"SELECT count(*) FROM {kind}s").fetchone()[0]
                for kind in ("syllable", "bout")
            }
            query = "SELECT count(*), sum(bouts), sum(heard_s) FROM hours"
            hours, bouts_in_hours, stored_heard_s = database.execute(query).fetchone()
    return {
        "days": days,
        "fed_box_hours": round(BOXES * played / SAMPLE_RATE / 3600, 2),
        "heard_box_hours": round(stored_heard_s / 3600, 2),
        "published": {kind: published[kind] for kind in stored},
        "stored": stored,
        "hour_rows": hours,
        "bouts_in_hours": bouts_in_hours,
        "song_files": outputs.song_writer.saved_files,
        "memory_after_first_hour_mb": round(memory_mb[0], 1),
        "memory_highest_mb": round(max(memory_mb), 1),
        "memory_last_mb": round(memory_mb[-1], 1),
        "cpu_s": round(time.process_time() - cpu_before_s),
        "passed": max(memory_mb) <= 1.05 * memory_mb[0]
        and all(published[kind] == count > 0 for kind, count in stored.items())
        and bouts_in_hours == stored["bout"],
    }


def _count(events, published):
    with closing(events):
        for event in events:
            published[event["type"]] += 1
            if event.get("state") == "stopped":
                return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--heard-s", type=int, default=12)
    parser.add_argument("--every-s", type=int, default=600)
    logging.disable(logging.WARNING)  # each drop-out is one
    print(json.dumps(result := soak(**vars(parser.parse_args())), indent=2))
    raise SystemExit(not result["passed"])
