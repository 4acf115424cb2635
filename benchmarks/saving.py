"""How much song a box without a model saves, and how much cage noise.

Each recording goes through a recorder of its own, so that no other recording's margin can save its song.
"""

import time
from functools import partial

import numpy as np
import scipy.ndimage
import scipy.signal
from common import SONG

from songbox.grammar.bouts import is_bout_gap
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.song.recorder import SongRecorder

SOUND = SONG.parent / "sound"
BLOCK = 512


class CountedRecording:
    """Stands in for an open recording, and only counts its samples."""

    def __init__(self, start):
        self.start = self.end = start
        self.has_bout = False

    def add(self, pcm):
        self.end += len(pcm)

    def finish(self, labels):
        pass


def saved_spans(audio, mode="song"):
    files = []
    recorder = SongRecorder(lambda start, _: files.append(CountedRecording(start)) or files[-1], stagger=0)
    recorder.configure(mode, ())
    for start in range(0, len(audio), BLOCK):
        if recorder.add(audio[start : start + BLOCK]):
            recorder.advance(recorder.end)
    recorder.restart(recorder.end)
    return [(file.start, file.end) for file in files]


def saved_s(audio, mode="song"):
    return sum(end - start for start, end in saved_spans(audio, mode)) / SAMPLE_RATE


def load(folder):
    """Each recording's audio, and its syllables in samples."""
    recordings = []
    for path in sorted(folder.glob("*.flac")):
        audio, labels = read_audio(path), path.with_suffix(".csv")
        if labels.exists():
            rows = [row[:2] for row in read_segments(labels) if row.label != UNKNOWN]
            recordings.append((audio, np.rint(np.array(rows).reshape(-1, 2) * SAMPLE_RATE).astype(int)))
        else:
            recordings.append((audio, _segment(audio)))
    return recordings


def _segment(audio):
    """For song without labels: sounds of 20 ms within 25 dB of the loudest, in runs of five or more."""
    band = scipy.signal.butter(4, (1000, 10_000), "bandpass", fs=SAMPLE_RATE, output="sos")
    power = scipy.ndimage.uniform_filter1d(scipy.signal.sosfiltfilt(band, audio) ** 2, 128)
    faint, loud = np.percentile(power, (2, 99))
    is_sound = power > max(loud / 10**2.5, min(10 * faint, loud / 10))
    sounds = np.flatnonzero(np.diff(is_sound, prepend=False, append=False)).reshape(-1, 2)
    sounds = sounds[sounds[:, 1] - sounds[:, 0] >= SAMPLE_RATE // 50]
    runs = np.split(sounds, 1 + np.flatnonzero(is_bout_gap(sounds[:-1, 1], sounds[1:, 0])))
    return np.concatenate([sounds[:0], *(run for run in runs if len(run) >= 5)])


def as_recorded(audio, syllables, rng):
    return audio


def softer(audio, syllables, rng):
    """The song is 15 dB softer, over steady noise with the level and spectrum of its own background."""
    frames = audio[: len(audio) // BLOCK * BLOCK].reshape(-1, BLOCK)
    quietest = frames[np.argsort(np.diff(frames).var(axis=1))[: max(len(frames) // 10, 1)]]
    hertz, power = scipy.signal.periodogram(quietest, window="hann")
    taps = scipy.signal.firwin2(BLOCK + 1, 2 * hertz, np.sqrt(power.mean(axis=0) / 2))
    gain = 10 ** (-15 / 20)
    noise = scipy.signal.oaconvolve(rng.standard_normal(len(audio)), taps, "same")
    return gain * audio + np.sqrt(1 - gain**2) * noise


def white_noise(samples, rng):
    return rng.standard_normal(samples)


def band_noise(samples, rng):
    band = scipy.signal.butter(4, (500, 8000), "bandpass", fs=SAMPLE_RATE, output="sos")
    noise = scipy.signal.sosfilt(band, rng.standard_normal(samples))
    return noise / noise.std()


def in_noise(noise, audio, syllables, rng):
    """The noise is 10 dB under the syllables' mean power."""
    level = np.concatenate([audio[onset:offset] for onset, offset in syllables]).std()
    return audio + level * 10 ** (-10 / 20) * noise(len(audio), rng)


NOISES = {"white noise": white_noise, "band noise": band_noise}
CHANGES = {"as recorded": as_recorded, "15 dB softer": softer}
CHANGES |= {f"{name} 10 dB under": partial(in_noise, noise) for name, noise in NOISES.items()}


def digitised(audio):
    return (np.rint(np.clip(audio, -1, 1) * 2**15) / 2**15).astype(np.float32)


def count_saved(recordings, change):
    """The syllables that are saved whole, and all syllables."""
    rng, saved = np.random.default_rng(0), []
    for audio, syllables in recordings:
        if len(syllables):
            is_saved = np.zeros(len(audio), bool)
            for start, end in saved_spans(digitised(change(audio, syllables, rng))):
                is_saved[start:end] = True
            saved += [is_saved[onset:offset].all() for onset, offset in syllables]
    return int(sum(saved)), len(saved)


def measure_modes():
    """Each call lies alone in 10 s of white noise, which is 30 dB under it."""
    rng, calls = np.random.default_rng(0), []
    for call in map(read_audio, sorted(SOUND.glob("calls/*/*.flac"))):
        audio = 10 ** (-30 / 20) * call.std() * white_noise(10 * SAMPLE_RATE, rng)
        audio[5 * SAMPLE_RATE :][: len(call)] += call
        calls.append(digitised(audio))
    steady = [digitised(0.003 * noise(1800 * SAMPLE_RATE, rng)) for noise in NOISES.values()]
    figures = {"calls": len(calls)}
    for mode in ("song", "sounds", "continuous"):
        start = time.process_time()
        noise_s = round(sum(saved_s(audio, mode) for audio in steady), 1)
        figures[mode] = {
            "saved_s_of_an_hour_of_noise": noise_s,
            "cpu_us_per_s": round(1e6 * (time.process_time() - start) / 3600),
            "calls_saved": sum(bool(saved_spans(audio, mode)) for audio in calls),
        }
    return figures


def measure(work):
    folders = [*SONG.glob("*/t*"), *SOUND.glob("unlabelled/*"), *SOUND.glob("boundaries/*")]
    figures = {"modes": measure_modes()}
    for folder in sorted(folders):
        recordings = load(folder)
        figures[f"{folder.parent.name}/{folder.name}, syllables saved of all"] = {
            name: count_saved(recordings, change) for name, change in CHANGES.items()
        }
    for folder in sorted(SOUND.glob("noise/*")):
        cage = [read_audio(path) for path in sorted(folder.glob("*.flac"))]
        figures[f"noise/{folder.name}"] = {
            "seconds": round(sum(map(len, cage)) / SAMPLE_RATE, 1),
            "saved_s": round(sum(map(saved_s, cage)), 1),
        }
    rng = np.random.default_rng(0)
    steady = {name: digitised(0.003 * noise(1800 * SAMPLE_RATE, rng)) for name, noise in NOISES.items()}
    song = np.concatenate([audio for audio, _ in load(SONG / "gy6or6" / "test")])
    for name, audio in (*steady.items(), ("song", song)):
        start, seconds = time.process_time(), len(audio) / SAMPLE_RATE
        figures[name] = {
            "seconds": round(seconds),
            "saved_s": round(saved_s(audio), 1),
            "cpu_us_per_s": round(1e6 * (time.process_time() - start) / seconds),
        }
    return figures
