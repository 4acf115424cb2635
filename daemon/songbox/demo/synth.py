"""A song synthesiser whose birds have a known grammar.

Each bird has six to eight syllable classes, numbered here in the order of `labels`. A bout is two to four
introductory notes (0), then two or more motifs. A motif is 1, three to five repeats of 2, then 3, which is
the branch point: 4 follows it with probability BRANCH_PROBABILITY, and otherwise 5 and any further classes.
"""

import csv
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from songbox.song import SAMPLE_RATE, Audio, Segment

BRANCH_PROBABILITY = 0.7
BACKGROUND_RMS = 0.002
FADE_S = 0.003
HIGHEST_HARMONIC_HZ = 9_500
RECORDING_S = 20.0


class SyllableType(NamedTuple):
    """The parameters of one class of syllable."""

    duration_s: float
    pitch_hz: float
    sweep: float = 1.0  # the last pitch over the first
    trill: float = 0.0  # depth of a fast wobble in pitch
    noise: float = 0.0  # share of noise in a band around the pitch
    rms: float = 0.08


TYPES = (
    SyllableType(0.040, 1500, sweep=0.8, noise=0.3, rms=0.04),
    SyllableType(0.085, 700),
    SyllableType(0.050, 4200, sweep=0.5),
    SyllableType(0.070, 4500, noise=1.0),
    SyllableType(0.065, 1900, sweep=1.7),
    SyllableType(0.095, 3000, trill=0.12),
    SyllableType(0.055, 1150, sweep=1.1),
    SyllableType(0.060, 6200),
)


def labels(bird: int) -> list[str]:
    """The bird's syllable classes."""
    count = 6 + (bird + 1) % 3
    return [string.ascii_lowercase[(8 * bird + index) % 26] for index in range(count)]


def sing(bird: int, seconds: float, seed: int) -> tuple[Audio, list[Segment]]:
    """Make bouts and pauses. The audio starts and ends in a pause, so it can be looped."""
    rng = np.random.default_rng([bird, seed])
    repertoire, names = _repertoire(bird), labels(bird)
    audio = rng.normal(0, BACKGROUND_RMS, round(seconds * SAMPLE_RATE)).astype(np.float32)
    segments: list[Segment] = []
    onset = round(0.4 * SAMPLE_RATE)
    while True:
        for index in bout_classes(len(names), rng):
            syllable = _synthesise(repertoire[index], rng)
            offset = onset + len(syllable)
            if offset > len(audio) - 0.4 * SAMPLE_RATE:
                return audio, segments
            audio[onset:offset] += syllable
            segments.append(Segment(onset / SAMPLE_RATE, offset / SAMPLE_RATE, names[index]))
            onset = offset + round(rng.uniform(0.02, 0.05) * SAMPLE_RATE)
        onset += round(rng.uniform(0.6, 1.4) * SAMPLE_RATE)


def write_recordings(folder: Path, bird: int, seconds: float, seed: int) -> None:
    """Write this much song as WAV files with CSV labels, ready for `songbox train`."""
    count = max(1, round(seconds / RECORDING_S))
    for number, file_seed in enumerate(np.random.SeedSequence(seed).generate_state(count)):
        audio, segments = sing(bird, seconds / count, int(file_seed))
        write_recording(folder / f"synthetic{bird}_{number:03}.wav", audio, segments)


def write_recording(path: Path, audio: Audio, segments: list[Segment]) -> None:
    """Write a 16-bit WAV or FLAC file, with its labels beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, SAMPLE_RATE, "PCM_16")
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([Segment._fields, *segments])


def _repertoire(bird: int) -> list[SyllableType]:
    rng = np.random.default_rng(bird)
    pitch_factor = rng.uniform(0.85, 1.15)
    order = [0, *rng.permutation(range(1, len(TYPES)))]
    return [
        sound._replace(
            pitch_hz=sound.pitch_hz * pitch_factor, duration_s=sound.duration_s * rng.uniform(0.9, 1.2)
        )
        for sound in (TYPES[index] for index in order)
    ]


def bout_classes(class_count: int, rng: np.random.Generator) -> Iterator[int]:
    yield from [0] * int(rng.integers(2, 5))
    for _ in range(rng.integers(2, 5)):
        yield from [1, *[2] * int(rng.integers(3, 6)), 3]
        yield from [4] if rng.random() < BRANCH_PROBABILITY else range(5, class_count)


def _synthesise(sound: SyllableType, rng: np.random.Generator) -> Audio:
    length = round(sound.duration_s * rng.uniform(0.92, 1.08) * SAMPLE_RATE)
    time_s = np.arange(length) / SAMPLE_RATE
    pitch_hz = sound.pitch_hz * rng.normal(1, 0.015) * sound.sweep ** (time_s / time_s[-1])
    pitch_hz *= 1 + sound.trill * np.sin(2 * np.pi * 45 * time_s)
    harmonics = np.arange(1, max(1, HIGHEST_HARMONIC_HZ // pitch_hz.max()) + 1)[:, None]
    phase = 2 * np.pi * np.cumsum(pitch_hz) / SAMPLE_RATE
    tone = (np.sin(harmonics * phase + rng.uniform(0, 2 * np.pi, harmonics.shape)) / harmonics).sum(axis=0)

    band = np.exp(-(((np.fft.rfftfreq(length, 1 / SAMPLE_RATE) - sound.pitch_hz) / 1500) ** 2))
    hiss = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * band, length)

    wave = (1 - sound.noise) * tone / tone.std() + sound.noise * hiss / hiss.std()
    fade = np.clip(np.minimum(time_s, time_s[::-1]) / FADE_S, 0, 1)
    return np.asarray(wave * fade * sound.rms * 10 ** (rng.normal(0, 1.5) / 20), dtype=np.float32)


if __name__ == "__main__":  # the demo model's training data
    write_recordings(Path(sys.argv[1]), bird=0, seconds=120, seed=0)
