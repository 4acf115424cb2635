"""How soon after its onset a syllable has the right label, for songbox and for Moove's live program."""

import json
import statistics

import numpy as np
from accuracy import SEEDS, default_model, default_training
from common import BIRDS, SONG, SONGBOX, load, run
from matplotlib.figure import Figure
from splices import cut_syllables, splice

from songbox.demo.synth import write_recording
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.folders import find_labelled
from songbox.song import SAMPLE_RATE, UNKNOWN

ONSET_SLACK_S = 0.015
DELAYS_MS = np.arange(0, 61)
DECOYS = 1000
REHEARSED = ("occurrences", "hits", "other_syllables", "false_triggers", "delay_ms", "jitter_ms")


def measure(work):
    figures = {}
    plot = Figure(figsize=(9, 3.2), layout="constrained")
    panels = dict(zip(BIRDS, plot.subplots(1, 2, sharey=True), strict=False))
    for bird in BIRDS:
        test = load(SONG / bird / "test")
        tools = {"songbox": [early_labels(default_model(work, bird, seed), test) for seed in SEEDS]}
        for path in work.glob(f"peers/moove/{bird}-*/on-test/decisions.json"):
            by_stem = json.loads(path.read_text())
            tools["Moove"] = [[by_stem[file.audio.stem] for file in find_labelled([SONG / bird / "test"])]]
        for tool, seeds in tools.items():
            rows, curves = zip(*(score_early_labels(test, found) for found in seeds), strict=True)
            figures[f"{tool} {bird}"] = {
                k: round(statistics.mean(row[k] for row in rows), 4) for k in rows[0]
            }
            if axes := panels.get(bird):
                colour = "#0b6e99" if tool == "songbox" else "#8c8c8c"
                axes.plot(DELAYS_MS, 100 * np.mean(curves, axis=0), label=tool, color=colour)
                axes.set(title=bird, xlabel="Audio since the true onset (ms)", ylim=(0, 101))
                axes.grid(alpha=0.3)
                axes.legend(loc="lower right", frameon=False)
    plot.axes[0].set_ylabel("Syllables rightly labelled (%)")
    plot.savefig(work / "early.png", dpi=90)
    return figures


def targets(work):
    """`e` after `d` on gy6or6: as sung, and spliced so that any other syllable follows each `d`."""
    test, rng = SONG / "gy6or6" / "test", np.random.default_rng(0)
    pieces = cut_syllables(load(test))
    others = sorted(pieces.keys() - {"d", "e"})
    order = [label for other in rng.choice(others, DECOYS) for label in (*"abcd", str(other))]
    write_recording(work / "song" / "decoys" / "song.flac", *splice(pieces, order, rng))
    figures = {}
    for name, folder in (("as sung", test), (f"{DECOYS} decoys", work / "song" / "decoys")):
        for seed in SEEDS:
            model = default_training(work, "gy6or6", seed).path
            (report,) = json.loads(
                run(*SONGBOX, "rehearse", model, folder, "--pattern", "d e", "--json").stdout
            )
            figures[f"{name}, seed {seed}"] = {key: report[key] for key in REHEARSED}
    return figures


def early_labels(model, recordings):
    """For each recording, the onset, the moment of decision and the label of each early event."""
    recogniser, found = Recogniser([model], "cpu", OFFLINE_STEP_MS), []
    for audio, _ in recordings:
        recogniser.hear({0: audio})
        found.append(
            [
                (e.onset_sample / SAMPLE_RATE, e.decided_sample / SAMPLE_RATE, e.label)
                for _, e in recogniser.early
            ]
        )
        recogniser.finish(0)
    return found


def score_early_labels(recordings, found):
    """An event is false if it starts in no syllable, or in one that has had its event."""
    syllables, wrong, false, delays_ms = 0, 0, 0, []
    for (_, truth), events in zip(recordings, found, strict=True):
        syllables += sum(segment.label != UNKNOWN for segment in truth)
        labelled = set()
        for onset_s, decided_s, label in events:
            matches = [s for s in truth if s.onset_s - ONSET_SLACK_S <= onset_s < s.offset_s]
            if matches and matches[-1].label == UNKNOWN:
                continue
            if not matches or matches[-1] in labelled:
                false += 1
                continue
            labelled.add(segment := matches[-1])
            if label == segment.label:
                delays_ms.append(1000 * (decided_s - segment.onset_s))
            else:
                wrong += 1
    figures = {
        "right": len(delays_ms) / syllables,
        "wrong": wrong / syllables,
        "false": false / syllables,
        "median_ms": float(np.median(delays_ms)),
        "p95_ms": float(np.percentile(delays_ms, 95)),
    }
    return figures, np.searchsorted(np.sort(delays_ms), DELAYS_MS, "right") / syllables
