"""What it costs to export a bird with its recordings, as CSV and as NWB.

python benchmarks/soak_nwb.py [--days 1 10]

The rows are made up, with measures. A day has 1,000 recordings with 30 syllables each. Each recording is 4 s
of a real one, so the audio compresses as it really would.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

from common import SONG, SONGBOX

from songbox.acoustics.measures import Measures
from songbox.config import Box
from songbox.events import BoutEvent, SyllableEvent
from songbox.recordings.audio import read_audio
from songbox.recordings.labels import write_labels
from songbox.recordings.masks import Metadata, StreamPosition
from songbox.song import SAMPLE_RATE, Syllable
from songbox.store.database import records
from songbox.store.database.measures import SyllableMeasures
from songbox.store.song.buffers import to_pcm
from songbox.store.song.header import wav_header
from songbox.store.song.names import LABELLED, recording_name

START = datetime(2026, 5, 1).timestamp()
BOX, RUN, MODEL = Box("box1", "red12"), "0123456789abcdef", "fedcba9876543210"
RECORDINGS_A_DAY, SYLLABLES = 1000, 30
SUBJECT = ["--species", "Lonchura striata", "--sex", "U", "--age", "P1Y"]


def fill(folder, days):
    """Returns each recording's path, and its first sample."""
    starts, rng = {}, random.Random(0)
    with closing(records.open_for_writing(folder / records.FILE_NAME)) as database:
        database.execute("PRAGMA synchronous = OFF")
        for number in range(days * RECORDINGS_A_DAY):
            first, rows = number * 86_400 * SAMPLE_RATE // RECORDINGS_A_DAY + 7, []
            labels = [
                Syllable(4000 * at + 64, 4000 * at + 2500, chr(97 + at % 11), 0.9) for at in range(SYLLABLES)
            ]
            for serial, (onset, offset, label, _) in enumerate(labels, number * SYLLABLES + 1):
                samples = first + onset, first + offset
                span = *samples, *(START + at / SAMPLE_RATE for at in samples), MODEL
                head = 1, BOX.name, BOX.bird, RUN, serial, serial
                rows.append(SyllableEvent(*head, label, rng.random(), *span, serial))
                measures = Measures(*(round(1000 * rng.random(), 2) for _ in Measures._fields))
                rows.append(SyllableMeasures(RUN, serial, measures))
            records.write(database, [*rows, BoutEvent(*head, [each.label for each in labels], *span)])
            start = StreamPosition(RUN, first, START + first / SAMPLE_RATE)
            name = f"{recording_name(BOX, start.time)}{LABELLED}{MODEL[:8]}.wav"
            path = folder / "song" / BOX.bird / str(date.fromtimestamp(start.time)) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            write_labels(path.with_suffix(".csv"), labels)
            starts[path] = start
    return starts


def write_recordings(starts, with_chunk):
    pcm = to_pcm(read_audio(min((SONG / "gy6or6/test").glob("*.flac")))[: 4 * SAMPLE_RATE])
    for path, start in starts.items():
        chunk = Metadata(recording_name(BOX, start.time), [], MODEL, start=start).as_chunk() * with_chunk
        path.write_bytes(wav_header(len(pcm), 1, len(chunk)) + pcm.tobytes() + chunk)


def cost(folder, *options):
    with (folder / "out.csv").open("w") as out:
        process = subprocess.Popen([*SONGBOX, "export", folder, "--bird", BOX.bird, *options], stdout=out)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert not process.returncode
    return {"cpu_s": round(usage.ru_utime + usage.ru_stime, 2), "memory_mb": round(usage.ru_maxrss / 1024)}


def placed(folder):
    with (folder / "out.csv").open() as rows:
        return sum(",song/" in row and not row.endswith(",\n") for row in rows)


def soak(days):
    with tempfile.TemporaryDirectory() as name:
        starts, syllables = fill(folder := Path(name), days), days * RECORDINGS_A_DAY * SYLLABLES
        stored = sum(path.stat().st_size for path in [folder / records.FILE_NAME, *folder.rglob("*.csv")])
        result = {"syllables": syllables, "stored_bytes_per_syllable": round(stored / syllables)}
        result["csv_without_recordings"] = cost(folder)
        for kind, with_chunk in (("csv_of_first_release", False), ("csv", True)):
            write_recordings(starts, with_chunk)
            result[kind] = cost(folder)
            assert placed(folder) == syllables
        result["wav_mb"] = round(sum(path.stat().st_size for path in starts) / 1e6)
        for kind, audio in (("nwb", []), ("nwb_with_audio", ["--audio"])):
            result[kind] = cost(folder, "--nwb", path := folder / f"{kind}.nwb", *SUBJECT, *audio)
            result[kind]["file_mb"] = round(path.stat().st_size / 1e6)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, nargs="+", default=[1, 10])
    print(json.dumps({days: soak(days) for days in parser.parse_args().days}, indent=2))
