"""Kills the daemon with SIGKILL at random moments, and checks what it leaves.

python benchmarks/soak_kill.py [--kills 100]
"""

import argparse
import json
import random
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import soundfile

from songbox.analysis import read_songs
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.song import SAMPLE_RATE

BOXES = 4
START_UP_SHARE = 0.15  # of the kills; the rest fall while the birds sing


def soak(folder, kills=100, seed=0):
    """Raises AssertionError at the first fault. All the runs share one state folder."""
    rng, boxes = random.Random(seed), []
    for n in range(BOXES):
        soundfile.write(folder / f"{n}.wav", synth.sing(0, 1.8 + n, n)[0], SAMPLE_RATE)
        boxes.append(
            {"name": f"box{n}", "bird": f"bird{n}", "model": MODEL_PATH, "file": f"{n}.wav", "loop": True}
        )
    path, due, oldest_lost_s = folder / "state/songbox.sqlite", set(), 0.0
    for number in range(kills + 1):
        config = write_config(folder, boxes)
        with closing(PrivateDaemon(config, stderr=subprocess.DEVNULL)) as daemon:
            events, is_last = [], number == kills
            if is_last or not number or rng.random() > START_UP_SHARE:
                events.append(next(event for event in daemon.events() if event["type"] == "syllable"))
            subscriber = threading.Thread(target=events.extend, args=[daemon.events()])
            subscriber.start()
            time.sleep(rng.uniform(0, 3 if events else 1.5))
            killed = time.time()
            daemon.stop() if is_last else daemon.process.kill()
            subscriber.join()

        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            held = Counter(database.execute("SELECT run, box, onset_sample FROM syllables"))
        assert max(held.values(), default=1) == 1, "a syllable is stored twice"
        for event in (event for event in events if event["type"] == "syllable"):
            key, age_s = (event["run"], event["box"], event["onset_sample"]), killed - event["offset_time"]
            if key not in held:
                oldest_lost_s = max(oldest_lost_s, age_s)
            if age_s > 1:
                due.add(key)
        assert due <= held.keys(), f"a syllable that was {oldest_lost_s:.2f} s old is lost"

    assert daemon.process.returncode == 0
    bouts = _check_counts(path, boxes, events)
    recordings = [soundfile.info(file) for file in (folder / "state/song").rglob("*.wav")]
    assert all(info.frames for info in recordings) and not list((folder / "state").rglob("*.part"))
    return {
        "kills": kills,
        "syllables": len(held),
        "bouts": bouts,
        "song_files": len(recordings),
        "oldest_lost_syllable_s": round(oldest_lost_s, 2),
    }


def _check_counts(path, boxes, last_events):
    """The hours, as stored and as last published, hold exactly the bouts that the stored syllables make."""
    with closing(sqlite3.connect(path)) as database:
        hours = database.execute("SELECT bird, start_time, syllables FROM hours").fetchall()
    hours = {(bird, start): Counter(json.loads(syllables)) for bird, start, syllables in hours}
    bouts = 0
    for bird in (box["bird"] for box in boxes):
        songs = read_songs(path, bird)
        counted = sum((counts for (own, _), counts in hours.items() if own == bird), Counter())
        assert counted == Counter(label for song in songs for label in song.labels if label != "?")
        bouts += len(songs)
    published = {
        (e["bird"], e["start_time"]): e["syllables"] for e in last_events if e.get("window") == "hour"
    }
    assert published and all(hours.get(key, {}) == syllables for key, syllables in published.items())
    return bouts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(soak(Path(name), **vars(parser.parse_args())), indent=2))
