"""One model in other rooms: changed gain, hum and noise, and sound that is not song.

The sounds are made here, apart from the trainer's augmentation, so that this is no test of its own examples.
"""

import numpy as np
import scipy.signal
import soxr
from common import label, syllable_error

from songbox.song import SAMPLE_RATE, UNKNOWN

SOUND_S = 600


def changed_rooms(model, recordings):
    """Syllable error under each change."""
    rng = np.random.default_rng(0)
    song_rms = np.concatenate([audio[_syllable_mask(audio, truth)] for audio, truth in recordings]).std()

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
    }
    return {
        name: syllable_error(
            model, [(_digitised(change(*recording)), recording[1]) for recording in recordings]
        )
        for name, change in changes.items()
    }


def false_syllables(model, recordings):
    """For each sound without song: syllables per hour that get a label, and that get `?`."""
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
        "recorded cage sound": lambda: np.concatenate(between),
    }
    rates = {}
    for name, make in sounds.items():
        audio = _digitised(make())
        (predicted,) = label(model, [(audio, [])])
        unknown, hours = sum(s.label == UNKNOWN for s in predicted), len(audio) / SAMPLE_RATE / 3600
        rates[name] = {
            "seconds": round(3600 * hours),
            "labelled_per_hour": round((len(predicted) - unknown) / hours),
            "unknown_per_hour": round(unknown / hours),
        }
    return rates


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
