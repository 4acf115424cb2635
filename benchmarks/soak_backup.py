"""How long `songbox backup` takes on a large store, and whether the running daemon notices.

python benchmarks/soak_backup.py [--syllables 10000000] [--recordings 10000]

The rows are those of soak_export.py, and the recordings are empty files. Eight boxes sing throughout.
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile
from common import SONGBOX, run
from soak_export import FILL, FIRST_DAY

from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.song import SAMPLE_RATE
from songbox.store.database.records import FILE_NAME, open_for_writing, reading

CONTROL_S = 20


def fill(state, syllables, recordings):
    for number in range(recordings):
        (day := state / "song/old" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (day / f"{number}.wav").touch()
    with closing(open_for_writing(state / FILE_NAME)) as database, database:
        database.execute(FILL, {"syllables": syllables, "start": FIRST_DAY.timestamp(), "apart_s": 0.5})


def soak(syllables=10_000_000, recordings=10_000):
    with tempfile.TemporaryDirectory() as name:
        folder, published, delays, gaps, ages = Path(name), [], [], [], []
        fill(state := folder / "state", syllables, recordings)
        soundfile.write(song := folder / "song.wav", synth.sing(0, 10, 0)[0], SAMPLE_RATE)
        box = {"model": MODEL_PATH, "file": song, "loop": True}
        config = write_config(folder, [box | {"name": f"box{n}", "bird": f"new{n}"} for n in range(8)])

        def listen():
            for event in daemon.events():
                if event["type"] == "syllable":
                    delays.append(time.time() - event["offset_time"])
                    published.append((time.time(), event["serial"]))
                elif event["type"] == "status" and event["state"] == "gap":
                    gaps.append(event)

        def watch_database():
            """How long the oldest syllable that is published but not stored has waited."""
            while daemon.process.poll() is None:
                with reading(state / FILE_NAME) as database:
                    [(stored,)] = database.execute("SELECT serial FROM syllables ORDER BY rowid DESC LIMIT 1")
                ages.append(next((time.time() - at for at, serial in published if serial > stored), 0))
                time.sleep(0.1)

        def during(work):
            del delays[:], gaps[:], ages[:]
            done = work()
            cost = {"wall_s": round(done.wall_s, 1), "cpu_s": round(done.cpu_s, 1)} if done else {}
            p99_ms = round(1000 * np.percentile(delays, 99)) if delays else None
            return cost | {"p99_ms": p99_ms, "gaps": len(gaps), "unstored_s": round(max(ages), 2)}

        with closing(daemon := PrivateDaemon(config, stderr=subprocess.DEVNULL)):
            (listener := threading.Thread(target=listen, daemon=True)).start()
            while len(published) < 100:
                assert daemon.process.poll() is None
                time.sleep(1)
            threading.Thread(target=watch_database, daemon=True).start()
            result = {"store_mb": round((state / FILE_NAME).stat().st_size / 1e6)}
            result["no_backup"] = during(lambda: time.sleep(CONTROL_S))
            for turn in ("first", "second"):
                result[turn] = during(lambda: run(*SONGBOX, "backup", config, folder / "backup"))
            daemon.stop()
            listener.join()
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--syllables", type=int, default=10_000_000)
    parser.add_argument("--recordings", type=int, default=10_000)
    print(json.dumps(soak(**vars(parser.parse_args())), indent=2))
