"""Simulated neurons with known tuning, and the tables that `songbox spikes` reads.

A `sound` is a (kind, onset_s, segments) triple, with the segments timed from its onset. A neuron is a
function of (sounds, seconds, random) that gives its spike times.
"""

import csv
import math
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from songbox.demo import synth
from songbox.offline.stimuli import write_stimuli
from songbox.recordings.segments import read_segments
from songbox.song import STIMULUS_KINDS

STEP_S = 0.001


def make_stimuli(folder, seed=1):
    """Writes a synthetic bout's four stimuli as `folder`/song_song1_KIND.wav, and gives them by kind."""
    song = Path(folder).with_name("song.wav")
    synth.write_recording(song, *synth.sing(0, 12, seed))
    return dict(zip(STIMULUS_KINDS, write_stimuli(song, Path(folder), 1, None, True), strict=True))


def present(files, repeats=30, gaps_s=(3, 5), seed=0):
    """The thesis's protocol. Gives the sounds, and the seconds that the recording lasts."""
    random, time_s, sounds = np.random.default_rng(seed), 10.0, []
    segments = {kind: read_segments(file) for kind, file in files.items()}
    for kind in random.permutation([*files] * repeats).tolist():
        sounds.append((kind, time_s, segments[kind]))
        time_s += segments[kind][-1].offset_s + random.uniform(*gaps_s)
    return sounds, time_s + 10


def sing(bouts, seed=0):
    """Bouts of the synthetic bird's grammar, without audio. Gives what `present` gives."""
    random, time_s, sounds, labels = np.random.default_rng(seed), 10.0, [], synth.labels(0)
    for _ in range(bouts):
        onset_s, segments = 0.0, []
        for code in synth.bout_classes(len(labels), random):
            duration_s = synth.TYPES[code].duration_s * random.uniform(0.9, 1.1)
            segments.append((onset_s, onset_s + duration_s, labels[code]))
            onset_s += duration_s + random.uniform(0.02, 0.07)
        sounds.append(("forward", time_s, segments))
        time_s += onset_s + random.uniform(2, 6)
    return sounds, time_s + 10


def _times(rate_hz, random):
    """Poisson spikes of a rate that is given for each STEP_S."""
    expected = np.cumsum(np.maximum(rate_hz, 0)) * STEP_S
    steps = np.searchsorted(expected, np.sort(random.uniform(0, expected[-1], random.poisson(expected[-1]))))
    return np.sort((steps + random.random(len(steps))) * STEP_S)


def poisson(rate_hz=10):
    return lambda sounds, seconds, random: np.sort(
        random.uniform(0, seconds, random.poisson(rate_hz * seconds))
    )


def bursty(rate_hz=10, burst_s=0.15, spikes=8):
    """Untuned. Bursts come at random, and each spreads its spikes over about `burst_s`."""

    def neuron(sounds, seconds, random):
        bursts_s = poisson(rate_hz / spikes)(sounds, seconds, random)
        times_s = np.repeat(bursts_s, random.poisson(spikes, len(bursts_s)))
        times_s = np.sort(times_s + random.exponential(burst_s, len(times_s)))
        return times_s[times_s < seconds]

    return neuron


def drifting(rate_hz=10, tau_s=20.0):
    """Untuned. The logarithm of the rate wanders with this time constant and a deviation of 0.7."""

    def neuron(sounds, seconds, random):
        step_s = 0.05
        decay = math.exp(-step_s / tau_s)
        noise = random.normal(0, 0.7 * math.sqrt(1 - decay**2), int(seconds / step_s))
        counts = random.poisson(rate_hz * step_s * np.exp(lfilter([1], [1, -decay], noise) - 0.7**2 / 2))
        steps = np.repeat(np.arange(len(counts)), counts)
        return np.sort((steps + random.random(len(steps))) * step_s)

    return neuron


def driven(gains_hz, rate_hz=5):
    """Its rate rises evenly throughout each sound, by the gain for the sound's kind."""

    def neuron(sounds, seconds, random):
        parts = [poisson(rate_hz)(sounds, seconds, random)]
        for kind, onset_s, segments in sounds:
            parts.append(onset_s + poisson(gains_hz.get(kind, 0))(sounds, segments[-1][1] + 0.1, random))
        return np.sort(np.concatenate(parts))

    return neuron


def locked(label, latency_s=0.02, jitter_s=0.002, kinds=("forward",), rate_hz=3):
    """Fires three spikes at a fixed time after each onset of a label, in the sounds of these kinds."""

    def neuron(sounds, seconds, random):
        onsets_s = [
            t + s[0] for kind, t, segments in sounds if kind in kinds for s in segments if s[2] == label
        ]
        evoked_s = np.repeat(onsets_s, 3) + random.normal(latency_s, jitter_s, 3 * len(onsets_s))
        return np.sort(np.append(poisson(rate_hz)(sounds, seconds, random), evoked_s))

    return neuron


def history(weights_hz, tau_s=0.2, kinds=("forward",), rate_hz=10):
    """Its rate is a weighted sum of the history traces, in the sounds of these kinds."""

    def neuron(sounds, seconds, random):
        jumps_hz = np.zeros(int(seconds / STEP_S))
        for kind, onset_s, segments in sounds:
            for start_s, _, label in segments if kind in kinds else ():
                jumps_hz[round((onset_s + start_s) / STEP_S)] += weights_hz.get(label, 0)
        return _times(rate_hz + lfilter([1], [1, -math.exp(-STEP_S / tau_s)], jumps_hz), random)

    return neuron


def simulate(neurons, sounds, seconds, seed=0):
    """The spike times of each neuron, by its name."""
    random = np.random.default_rng(seed)
    return {name: neuron(sounds, seconds, random) for name, neuron in neurons.items()}


def write_table(path, header, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_spikes(path, spikes):
    rows = ((name, f"{time_s:.6f}") for name, times_s in spikes.items() for time_s in times_s.tolist())
    return write_table(path, ["unit", "time_s"], rows)


def write_presentations(path, sounds):
    return write_table(
        path, ["stimulus", "onset_s"], [(kind, f"{onset_s:.6f}") for kind, onset_s, _ in sounds]
    )


def write_syllables(path, sounds):
    rows = [(f"{t + a:.6f}", f"{t + b:.6f}", label) for _, t, segments in sounds for a, b, label in segments]
    return write_table(path, ["onset_s", "offset_s", "label"], rows)
