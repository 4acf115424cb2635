"""History traces: for each class, the sum over its earlier onsets of exp(-elapsed / tau)."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Corpus
from songbox.song import UNKNOWN
from songbox.support.atomic import atomic_write
from songbox.support.spreadsheets import text_cell

Float32s = NDArray[np.float32]


def history_traces(songs: Sequence[Song], labels: Sequence[str], tau_s: float) -> Float32s:
    """A row for each recognised syllable, at its onset, and a column for each label.

    Traces start from 0 at each song and after each `?`.
    """
    column = {label: code for code, label in enumerate(labels)} | {UNKNOWN: -1}
    codes = np.array([code for song in songs for code in (-1, *map(column.__getitem__, song.labels))] + [-1])
    onsets_s = np.array([onset for song in songs for onset in (0.0, *song.onsets_s)])
    traces = np.zeros((len(codes), len(labels)), np.float32)
    known = codes >= 0
    places = np.flatnonzero(known[1:] & ~known[:-1]) + 1
    while len(places := places[known[places + 1]]):  # All songs take each step together.
        traces[places + 1] = traces[places]
        traces[places + 1, codes[places]] += 1
        traces[places + 1] *= np.exp((onsets_s[places] - onsets_s[places + 1]) / tau_s)[:, None]
        places = places + 1
    return traces[known]


def mean_traces(song: Song, labels: Sequence[str], tau_s: float, end_s: float) -> Float32s:
    """Each trace's mean from a recognised syllable's onset to the next onset, or for the last to `end_s`."""
    known = [place for place, label in enumerate(song.labels) if label != UNKNOWN]
    means = history_traces([song], labels, tau_s)
    means[np.arange(len(known)), [labels.index(song.labels[place]) for place in known]] += 1
    taus = np.maximum(np.diff([*song.onsets_s, end_s])[known], 1e-9) / tau_s
    means *= (-np.expm1(-taus) / taus)[:, None]
    return means


def write_traces(path: Path | str, songs: Sequence[Song], tau_s: float) -> None:
    """Writes a CSV row for each recognised syllable, with each trace at its onset, then its mean."""
    labels = Corpus([song.labels for song in songs]).labels
    with atomic_write(Path(path)) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        by_label = (f"{kind}_{label}" for kind in ("trace", "mean") for label in labels)
        writer.writerow(["song", "recording", "onset_s", "until_s", "label", *by_label])
        for number, song in enumerate(songs, 1):
            spans = zip(song.labels, song.onsets_s, [*song.onsets_s[1:], song.offsets_s[-1]], strict=True)
            known = (span for span in spans if span[0] != UNKNOWN)
            recording, traces = text_cell(song.recording), history_traces([song], labels, tau_s)
            means = mean_traces(song, labels, tau_s, song.offsets_s[-1])
            for (label, onset_s, until_s), trace, mean in zip(known, traces, means, strict=True):
                cells = number, recording, f"{onset_s:.6f}", f"{until_s:.6f}", text_cell(label)
                writer.writerow([*cells, *(f"{value:.6g}" for value in trace.tolist() + mean.tolist())])
