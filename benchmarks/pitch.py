"""Octave jumps, a shifted pitch, and the spread when the audio moves against the recogniser's frames.

Each bird's harmonic series are learnt on its training song. A class's window is the one that `rehearse`
proposes there. Praat needs `make acoustic-peers`.
"""

import json
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import soxr
from accuracy import default_model
from common import ACOUSTIC_PYTHON, BIRDS, ROOT, SONG, load, run, training_folder

from songbox.acoustics import pitch
from songbox.acoustics.series import SeriesLearner
from songbox.acoustics.timing import ONSET_REACH_SAMPLES, excerpt, find_onset
from songbox.config import Target
from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel
from songbox.feedback.targets import to_samples
from songbox.offline.label import process_blocks
from songbox.offline.rehearsal.contours import Contours, RenditionAudio
from songbox.offline.rehearsal.summary import JUMP_FACTOR
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.song import SAMPLE_RATE, UNKNOWN

CANARY = "canary-llb3"
ROOM = 2048
SHIFTS = (0.85, 1.15)
FOLLOWED_WITHIN = 0.02
MOVES = (0, 32, 64, 96)
SAME_SYLLABLE = 480  # samples between two onsets
LEAST_RENDITIONS = 10


class Cut(NamedTuple):
    audio: np.ndarray
    onset: int
    offset: int

    def shifted(self, factor):
        """Played faster or slower, which changes the tempo as much as the pitch."""
        audio = soxr.resample(self.audio, SAMPLE_RATE * factor, SAMPLE_RATE)
        return Cut(audio, round(self.onset / factor), round(self.offset / factor))


def by_class(folder):
    cuts = defaultdict(list)
    for audio, segments in load(folder):
        for onset_s, offset_s, label in segments:
            onset, offset = round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE)
            cuts[label].append(Cut(excerpt(audio, onset - ROOM, offset + ROOM), ROOM, ROOM + offset - onset))
    return {label: own for label, own in sorted(cuts.items()) if label != UNKNOWN}


def learn(bird):
    """The series and the steadiest window of each class that has a pitch, and the number of classes."""
    learner, training = SeriesLearner(), by_class(training_folder(bird))
    for label, cuts in training.items():
        for cut in cuts:
            learner.add(label, *cut)
    series, windows = {label: own for label, own in learner.series().items() if own.has_pitch}, {}
    for label in series:
        renditions = [
            RenditionAudio(a, find_onset(a, onset), offset, label) for a, onset, offset in training[label]
        ]
        if best := Contours.of(renditions, series, Target("", "")).steadiest():
            windows[label] = best.window_ms
    return series, windows, len(training)


def window_pitch(audio, rough_onset, window_ms, series):
    start, stop = (find_onset(audio, rough_onset) + to_samples(ms) for ms in window_ms)
    range_hz = pitch.search_range(series, window_ms, pitch.FULL_RANGE_HZ)
    return pitch.measure_pitch(excerpt(audio, start, stop), *range_hz)


def pitches(cuts, series, window_ms, factor=1):
    cuts = cuts if factor == 1 else [cut.shifted(factor) for cut in cuts]
    if not window_ms:
        return np.array([pitch.syllable_pitch(*cut, series) for cut in cuts], float)
    scaled = tuple(ms / factor for ms in window_ms)
    return np.array([window_pitch(cut.audio, cut.onset, scaled, series) for cut in cuts], float)


def jumps(pitches_hz):
    found = pitches_hz[np.isfinite(pitches_hz)]
    return int((np.abs(np.log(found / np.median(found))) > np.log(JUMP_FACTOR)).sum()) if len(found) else 0


def class_figures(cuts, series, window_ms):
    own = pitches(cuts, series, window_ms)
    ratios = np.array([pitches(cuts, series, window_ms, factor) / own / factor for factor in SHIFTS])
    return {
        "renditions": len(cuts),
        "with a pitch": int(np.isfinite(own).sum()),
        "jumps": jumps(own),
        "jumps without the series": jumps(pitches(cuts, None, window_ms)),
        "shift followed": float((np.abs(ratios - 1) < FOLLOWED_WITHIN).sum() / len(SHIFTS)),
    }


def summarise(classes):
    """Sums over a bird's classes, and names those with 1% of jumps or more."""
    total = {key: sum(each[key] for each in classes.values()) for key in next(iter(classes.values()))}
    measured = total["with a pitch"]
    return {
        "classes": len(classes),
        "renditions": total["renditions"],
        "with a pitch": round(measured / total["renditions"], 4),
        **{key: round(total[key] / measured, 4) for key in list(total)[2:]},
        "classes at 1% or more": {
            label: f"{each['jumps']} of {each['with a pitch']}"
            for label, each in classes.items()
            if each["jumps"] and each["jumps"] >= 0.01 * each["with a pitch"]
        },
    }


def beside_praat(work, song, series, windows):
    """Praat searches the whole range, so a rendition is left out where it has no pitch or jumps."""
    rows, ours = [], []
    for label, window_ms in windows.items():
        for audio, onset, _ in song.get(label, []):
            centre = find_onset(audio, onset) + to_samples(sum(window_ms) / 2)
            rows.append(excerpt(audio, centre - 512, centre + 512))
            ours.append(window_pitch(audio, onset, window_ms, series[label]))
    np.save(path := work / "pitch-windows.npy", np.array(rows, float))
    theirs = json.loads(run(ACOUSTIC_PYTHON, ROOT / "benchmarks/peers/run_praat.py", path).stdout)
    apart = np.abs(np.log(np.array(ours, float) / theirs))
    alike = apart[apart < np.log(JUMP_FACTOR)]
    return {
        "same harmonic": round(len(alike) / np.isfinite(apart).sum(), 3),
        "median apart": round(np.median(alike), 4),
    }


def spread(model, folder, series, windows):
    """The same recordings, moved by a few samples, through the recogniser."""
    recogniser, spreads, later_ms = Recogniser([model], "cpu", OFFLINE_STEP_MS), defaultdict(list), []
    for audio, segments in load(folder):
        runs = []
        for move in MOVES:
            results = list(process_blocks(recogniser, [audio[move:]]))
            early = [each.early for each in results if isinstance(each, MaskedEarlyLabel)]
            runs.append((move, early, [each.syllable for each in results if isinstance(each, FinalSyllable)]))
        for onset_s, _, label in (segment for segment in segments if segment.label in series):

            def find(rows, move, onset=onset_s * SAMPLE_RATE):
                return next(
                    (row for row in rows if abs(row.onset_sample + move - onset) < SAME_SYLLABLE), None
                )

            finals = [(audio[move:], find(rows, move)) for move, _, rows in runs]
            spreads["syllables"].append(
                [row and pitch.syllable_pitch(moved, *row[:2], series[label]) for moved, row in finals]
            )
            if window_ms := windows.get(label):
                earlies = [(audio[move:], find(rows, move)) for move, rows, _ in runs]
                spreads["windows"].append(
                    [row and window_pitch(moved, row[0], window_ms, series[label]) for moved, row in earlies]
                )
                if first := earlies[0][1]:
                    later_ms.append(delay_ms(audio, first, to_samples(window_ms[1])))
    figures = {}
    for name, rows in spreads.items():
        whole = (values := np.array(rows, float))[np.isfinite(values).all(axis=1)]
        shares = np.ptp(whole, axis=1) / whole.mean(axis=1)
        figures[name] = {
            "median": round(np.median(shares), 6),
            "under 0.2%": round((shares < 0.002).mean(), 4),
        }
    return figures | {
        "trigger later by, ms (5%, median, 95%)": np.percentile(later_ms, [5, 50, 95]).round(1).tolist()
    }


def delay_ms(audio, early, window_end):
    """What the exact onset costs, against a window that hangs on the early label's onset."""
    rough = max(early.decided_sample, early.onset_sample + window_end)
    exact = find_onset(audio, early.onset_sample) + window_end
    return (
        1000
        * (max(early.decided_sample, early.onset_sample + ONSET_REACH_SAMPLES, exact) - rough)
        / SAMPLE_RATE
    )


def cpu_us(song, series):
    cuts = [(cut, series[label]) for label in series for cut in song.get(label, [])]
    figures = {}
    for name, has_series in (("with a series", True), ("without", False)):
        start = time.process_time()
        for cut, own in cuts:
            pitch.syllable_pitch(*cut, own if has_series else None)
        figures[name] = round(1e6 * (time.process_time() - start) / len(cuts))
    return figures


def measure(work, split="test"):
    """The canary's test song has two of its classes, so its training song is measured instead."""
    folders = {bird: SONG / bird / split for bird in BIRDS if (SONG / bird / split).exists()}
    if split == "test":
        folders |= {"gy6or6, other day": SONG / "gy6or6/test-other-day", CANARY: training_folder(CANARY)}
    figures = {}
    for name, folder in folders.items():
        bird, song = folder.parent.name, by_class(folder)
        series, windows, classes = learn(bird)
        common = [label for label in series if len(song.get(label, ())) >= LEAST_RENDITIONS]
        figures[f"{name}, classes with a pitch"] = f"{len(series)} of {classes}"
        figures[f"{name}, syllables"] = summarise(
            {n: class_figures(song[n], series[n], None) for n in common}
        )
        figures[f"{name}, windows"] = summarise(
            {n: class_figures(song[n], series[n], windows[n]) for n in common if n in windows}
        )
        if ACOUSTIC_PYTHON.exists():
            figures[f"{name}, Praat"] = beside_praat(work, song, series, windows)
        if bird != CANARY:
            figures[f"{name}, spread"] = spread(default_model(work, bird), folder, series, windows)
        figures[f"{name}, microseconds a syllable"] = cpu_us(song, series)
    return figures
