"""One model in other rooms: changed gain, hum, noise, echoes and neighbours, and sound that is not song.

The sounds are made here, apart from the trainer's augmentation, so that this is no test of its own examples.
"""

import statistics

import numpy as np
import scipy.signal
import soxr
from accuracy import LARGE_BIRDS, SEEDS, default_model
from common import BIRDS, SONG, label, load, score_labels

from songbox.recordings.audio import read_audio
from songbox.song import SAMPLE_RATE, UNKNOWN

SOUND_S = 600


def in_other_rooms(work):
    """Each figure is a mean over the seeds. Each large bird is the other's neighbour."""
    figures = {}
    for bird, other in (LARGE_BIRDS, LARGE_BIRDS[::-1]):
        models = [default_model(work, bird, seed) for seed in SEEDS]
        for name, recordings in changed_rooms(load(SONG / bird / "test"), load(SONG / other / "test")):
            scores = [score_labels(recordings, label(model, recordings)) for model in models]
            figures[f"{bird}, {name}"] = {
                key: round(statistics.mean(getattr(result, key) for result in scores), 5)
                for key in ("syllable_error", "matching_error")
            }
    return figures


def without_song(work):
    """For each sound without song: the syllables that each bird's models label in it, by seed."""
    models = {bird: [default_model(work, bird, seed) for seed in SEEDS] for bird in BIRDS}
    return {
        name: {"seconds": round(sum(map(len, pieces)) / SAMPLE_RATE)}
        | {bird: [_count_labelled(model, pieces) for model in models[bird]] for bird in BIRDS}
        for name, pieces in other_sounds(load(SONG / "gy6or6" / "test"))
    }


def _count_labelled(model, pieces):
    found = label(model, [(audio, []) for audio in pieces])
    return sum(syllable.label != UNKNOWN for syllables in found for syllable in syllables)


def changed_rooms(recordings, neighbours_recordings):
    """Yield the name of each change, and the changed recordings."""
    rng, song_rms = np.random.default_rng(0), _song_rms(recordings)
    neighbour = np.concatenate([audio for audio, _ in neighbours_recordings])
    neighbour *= song_rms / _song_rms(neighbours_recordings)

    def echo(audio, milliseconds, decibels):
        # Noise that falls by 60 dB in that time, and whose energy lies so far under the direct sound's.
        samples = milliseconds * SAMPLE_RATE // 1000
        response = rng.standard_normal(samples) * np.logspace(0, -3, samples)
        response *= 10 ** (-decibels / 20) / np.linalg.norm(response)
        return audio + scipy.signal.oaconvolve(audio, response)[: len(audio)]

    def with_neighbour(audio):
        return audio + neighbour.take(rng.integers(len(neighbour)) + np.arange(len(audio)), mode="wrap") / 10

    def hum(audio, hertz):
        # As loud as the song, with the odd harmonics of a transformer.
        phase = 2 * np.pi * hertz * np.arange(len(audio)) / SAMPLE_RATE
        wave = sum(np.sin(n * phase) / n**1.5 for n in range(1, 20, 2))
        return audio + song_rms * wave / wave.std()

    changes = {
        "as recorded": lambda audio, _: audio,
        "gain -12 dB": lambda audio, _: audio / 10**0.6,
        "gain +12 dB": lambda audio, _: audio * 10**0.6,
        "sampled at 22.05 kHz": lambda audio, _: soxr.resample(soxr.resample(audio, 640, 441), 441, 640),
        "50 Hz hum": lambda audio, _: hum(audio, 50),
        "60 Hz hum": lambda audio, _: hum(audio, 60),
        # Three times the amplitude adds nine times the power: 10 dB in all.
        "background +10 dB": lambda audio, truth: audio + 3 * _background(audio, truth, len(audio), rng),
        "echo of 50 ms, 0 dB": lambda audio, _: echo(audio, 50, 0),
        "echo of 100 ms, -3 dB": lambda audio, _: echo(audio, 100, 3),
        "echo of 200 ms, -6 dB": lambda audio, _: echo(audio, 200, 6),
        "another bird at -20 dB": lambda audio, _: with_neighbour(audio),
    }
    for name, change in changes.items():
        yield name, [(_digitised(change(audio, truth)), truth) for audio, truth in recordings]


def other_sounds(recordings):
    """Yield the name of each sound without song, and its pieces."""
    rng, samples = np.random.default_rng(0), SOUND_S * SAMPLE_RATE
    room = _background(*recordings[0], samples, rng)

    def scattered(make):
        audio = room.copy()
        for start in rng.integers(samples - SAMPLE_RATE, size=2 * SOUND_S):
            sound = make() * 10 ** rng.uniform(-2, 0)
            audio[start : start + len(sound)] += sound
        return audio

    between = [audio[~_syllable_mask(audio, truth, margin_s=0.1)] for audio, truth in recordings]
    sounds = {
        "digital silence": lambda: 0 * room,
        "background": lambda: room,
        "clipping": lambda: room * np.repeat(10 ** rng.uniform(0, 4, 4 * SOUND_S), SAMPLE_RATE // 4),
        "clicks": lambda: scattered(
            lambda: rng.choice([-1, 1]) * np.exp(-np.arange(64) / rng.uniform(0.2, 10))
        ),
        "white-noise bursts": lambda: scattered(lambda: rng.uniform(-1, 1, rng.integers(320, 10_000))),
        "between gy6or6's songs": lambda: np.concatenate(between),
    }
    for name, make in sounds.items():
        yield name, [_digitised(make())]
    for name in ("noise", "calls"):
        yield (
            f"recorded {name}",
            [read_audio(path) for path in sorted(SONG.parent.glob(f"sound/{name}/*/*.flac"))],
        )


def _song_rms(recordings):
    return np.concatenate([audio[_syllable_mask(audio, truth)] for audio, truth in recordings]).std()


def _syllable_mask(audio, truth, margin_s=0.0):
    mask = np.zeros(len(audio), bool)
    for onset_s, offset_s, _ in truth:
        mask[
            max(0, round((onset_s - margin_s) * SAMPLE_RATE)) : round((offset_s + margin_s) * SAMPLE_RATE)
        ] = True
    return mask


def _background(audio, truth, samples, rng):
    """Steady noise with the spectrum of the recording's own background."""
    hertz, power = scipy.signal.welch(
        audio[~_syllable_mask(audio, truth, 0.02)], nperseg=512, average="median"
    )
    taps = scipy.signal.firwin2(513, 2 * hertz, np.sqrt(power / 2), antisymmetric=False)
    return scipy.signal.oaconvolve(rng.standard_normal(samples), taps, "same")


def _digitised(audio):
    return (np.round(np.clip(audio, -1, 1) * 2**15) / 2**15).astype(np.float32)
