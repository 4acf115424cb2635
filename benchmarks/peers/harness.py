"""What the peers' drivers share: the command line, the data, the clock and the report."""

import argparse
import contextlib
import csv
import ctypes
import json
import platform
import shutil
import string
import sys
import time
from importlib.metadata import version
from pathlib import Path

import lightning
import soundfile
import threadpoolctl
import torch


class Stopwatch:
    """Adds up CPU seconds, which other work on the machine disturbs less than wall time."""

    seconds = 0.0

    def __enter__(self):
        self._start = time.process_time()
        return self

    def __exit__(self, *_):
        self.seconds += time.process_time() - self._start


def recordings(folder):
    return sorted(folder.glob("*.flac"))


def total_seconds(folder):
    return sum(soundfile.info(audio).duration for audio in recordings(folder))


def reference(audio):
    """(onset_s, offset_s, label) rows. Neither peer can mask a `?`, so it is left to be background."""
    with audio.with_suffix(".csv").open(newline="") as file:
        rows = [(float(row["onset_s"]), float(row["offset_s"]), row["label"]) for row in csv.DictReader(file)]
    return [row for row in rows if row[2] != "?"]


def pairs(rows, found):
    """Each found segment with the reference row that holds its middle, if there is one."""
    return [(row, one) for one in found for row in rows if row[0] < (one[0] + one[1]) / 2 < row[1]]


def letters(train):
    """A capital for each class, since vak reads digits as numbers and Moove takes one character."""
    labels = sorted({label for audio in recordings(train) for _, _, label in reference(audio)})
    return {label: string.ascii_uppercase[index] for index, label in enumerate(labels)}


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("onset_s", "offset_s", "label"), *rows])


def write_predictions(folder, test, rows_by_stem, letter_of):
    """NAME.csv for every test recording, with the bird's own labels and no time outside the audio."""
    label_of = {letter: label for label, letter in letter_of.items()}
    for audio in recordings(test):
        seconds = soundfile.info(audio).duration
        rows = [
            (round(max(onset_s, 0), 6), round(min(offset_s, seconds), 6), label_of[letter])
            for onset_s, offset_s, letter in rows_by_stem[audio.stem]
        ]
        write_rows(folder / f"{audio.stem}.csv", [row for row in rows if row[0] < row[1]])
    return str(folder)


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def reuse_freed_memory():
    """glibc maps each large tensor anew, and on a virtual machine the page faults halve TweetyNet's speed."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(m_trim_threshold, 2**31 - 1)
        mallopt(m_mmap_max, 0)


def main(peer, package, train, measure):
    """Call `train(train_dir, model_dir)` unless that is done, then `measure(...)`, and print the figures."""
    parser = argparse.ArgumentParser(description=f"Train {peer}, label a test folder, and time both.")
    parser.add_argument("train", type=Path, help="NAME.flac with NAME.csv")
    parser.add_argument("test", type=Path, help="NAME.flac with NAME.csv")
    parser.add_argument("work", type=Path, help="keeps the trained model, the predictions and the figures")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    train_dir, test_dir = args.train.resolve(), args.test.resolve()
    for folder in (train_dir, test_dir):
        if not recordings(folder):
            parser.error(f"no FLAC recordings in {folder}")
    run_dir = args.work.resolve() / peer / f"{train_dir.parent.name}-{train_dir.name}-seed{args.seed}"
    model_dir, test_work = run_dir / "model", fresh(run_dir / f"on-{test_dir.name}")

    reuse_freed_memory()
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    # The peers print progress and leave logs where they run.
    with contextlib.redirect_stdout(sys.stderr), contextlib.chdir(test_work):
        trained = model_dir / "trained.json"
        if not trained.exists():
            lightning.seed_everything(args.seed)
            trained.write_text(json.dumps(train(train_dir, fresh(model_dir))))
        figures = json.loads(trained.read_text()) | measure(
            model_dir, test_dir, test_work, letters(train_dir)
        )
    report = json.dumps({"peer": peer, "version": f"{package} {version(package)}", **figures})
    (test_work / "result.json").write_text(report + "\n")
    print(report)
