"""Measures `songbox align` on simulated pulses: its error, its refusals, and its cost on large inputs."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import ROOT, SONGBOX, run

from songbox import SongboxError, align

sys.path.append(str(ROOT / "tests/helpers"))
from neural_recorder import (
    START_TIME,
    NeuralRecorder,
    pulse_train,
    random_pulses,
    spoil,
    store_pulses,
    store_rows,
)

HOURS = 200
WEEK_S = 7 * 86_400
CASES = {
    "30 kHz, 10% missing, 2% spurious": (30_000, 0.1, 0.02),
    "20 kHz, 30% missing, 10% spurious": (20_000, 0.3, 0.1),
}


def measure(_work=None):
    with TemporaryDirectory() as folder:
        figures = {name: errors(Path(folder), *case) for name, case in CASES.items()}
        return figures | costs(Path(folder))


def errors(folder, rate, missing, spurious):
    """Each hour has a gap on both sides. songbox knows of its own, but not quite how long it was."""
    worst, shares, false_matches = [], [], 0
    for seed in range(HOURS):
        rng, state = np.random.default_rng(seed), folder / f"{rate}-{seed}"
        true_s, probes = random_pulses(rng, 3600), np.arange(0, 3600, 0.05)
        drop = rng.uniform(100, 3500), np.exp(rng.uniform(np.log(1 / rate), np.log(5)))
        recorder = NeuralRecorder(rate, rng.choice([-100, 100]), drops=(drop,))
        gap_s, miscount = rng.uniform(100, 3500), round(rng.normal(0, 100))

        def samples_of(times_s, gap_s=gap_s, miscount=miscount):
            is_heard = (times_s < gap_s) | (times_s > gap_s + 2)
            return np.where(is_heard, 32_000 * times_s + miscount * (times_s > gap_s), np.nan)

        own = np.rint(samples_of(spoil(rng, true_s, missing, spurious)))
        store_pulses(state, np.unique(own[np.isfinite(own)]))
        lost = {"sample": round(32_000 * (gap_s + 2)) + miscount, "lost_samples": 64_000 + miscount}
        store_rows(state, "statuses", time=START_TIME + gap_s + 2, **lost)
        np.save(path := state / "pulses.npy", recorder.digital_samples(spoil(rng, true_s, missing, spurious)))
        alignment = align(state, path, rate=rate)
        samples, neural = samples_of(probes), recorder.times(probes)
        there = alignment.to_neural("run1", samples)
        back = alignment.to_songbox(neural).sample
        # A time in a drop that is mapped at all counts as lying at the drop's edge.
        off = np.concatenate([there - np.nan_to_num(neural, nan=drop[0]), (back - samples) / 32_000])
        assert not np.isfinite(back[np.isnan(samples)]).any()
        worst.append(np.nanmax(np.abs(off)))
        shares.append(np.isfinite(there).mean())
        np.save(path, recorder.digital_samples(random_pulses(rng, 3600)))
        try:
            false_matches += bool(align(state, path, rate=rate))
        except SongboxError as error:
            assert "another session" in str(error)
    return {
        "largest_error_ms": round(1000 * max(worst), 3),
        "median_of_each_hours_largest_ms": round(1000 * float(np.median(worst)), 3),
        "mapped_share": round(float(np.mean(shares)), 4),
        "least_mapped_share": round(min(shares), 4),
        "other_sessions_matched": false_matches,
    }


def costs(folder):
    rng, recorder, state = np.random.default_rng(0), NeuralRecorder(), folder / "weeks"
    for week in range(4):
        true_s = random_pulses(rng, WEEK_S)
        store_pulses(state, np.rint(32_000 * true_s), START_TIME + week * WEEK_S, run=f"week{week}")
    heard_s = true_s[true_s > 100_000] - 100_000
    figures = {}

    def time(name, *arguments):
        result = run(*SONGBOX, "align", state, *arguments, "--rate", 30_000, "--json")
        matched = json.loads(result.stdout)["pulses"]["sent"]["matched"]
        figures[name] = {"cpu_s": round(result.cpu_s, 1), "matched": matched}

    for hours in (24, 1):
        np.save(pulses := folder / "pulses.npy", recorder.digital_samples(heard_s[heard_s < 3600 * hours]))
        time(f"{hours} h in four weeks", pulses)
    spikes = np.column_stack([rng.integers(300, size=3_000_000), np.sort(rng.uniform(0, 3600, 3_000_000))])
    np.savetxt(table := folder / "spikes.csv", spikes, "%d,%.6f", header="unit,time_s", comments="")
    time("1 h, with 3 million spikes", pulses, "--times", table, "--out", folder / "out")
    sync = recorder.record(pulse_train(heard_s[heard_s < 119], 120, 32_000), 32_000)
    with (binary := folder / "probe.bin").open("wb") as file:
        for part in np.array_split(sync, 120):
            np.repeat(part[:, None], 385, axis=1).tofile(file)
    time("2 min of 385 channels", binary, "--channels", 385, "--channel", 385)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
