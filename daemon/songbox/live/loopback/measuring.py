"""Finds the test sounds in the recordings, and says what that shows of the rig."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.capture.ring import CLIPPED
from songbox.errors import SongboxError
from songbox.live.loopback.recording import LONGEST_DELAY_S, CardRecording, SentSound
from songbox.song import SAMPLE_RATE

SAMPLES_PER_MS = SAMPLE_RATE // 1000
MIN_CORRELATION = 0.15  # Unrelated sound reaches about half of this.
MIN_GAIN_DB = -50  # Anything fainter is leakage inside the card.
PIECE_SAMPLES = 4 * SAMPLES_PER_MS
MAX_SCATTER = 0.06  # of the pieces' gains. Below this, noise alone does not halve any of them.
LEAK_REACH = 10 * SAMPLES_PER_MS  # Leakage through the air comes a little later.
TRIAL_SOUNDS = 5

Floats = NDArray[np.float64]


class Leakage(NamedTuple):
    channel: int
    level_db: float  # relative to the input with the cable
    is_heard: bool  # If not, the level is that of the noise, and the leakage is less.


class Measurement(NamedTuple):
    card: str
    channel: int  # the input with the cable
    gain_db: float
    is_clipped: bool
    delays_ms: Floats  # from the deciding sample to the sound, for each sound that came back
    unstated_ms: Floats  # the part of each delay that the card does not state
    missing: int  # This and the next count only the sounds that the card says it has played whole.
    broken: int | None  # None if noise or echoes hide that
    leakage: list[Leakage]  # the loudest first


class _Arrival(NamedTuple):
    sent: SentSound
    sample: int
    gain: float


def measure(recordings: list[CardRecording]) -> Measurement:
    card, row = _find_cable(recordings)
    audio = card.audio[row]
    arrivals = [arrival for each in card.sounds if (arrival := _find_sound(audio, each))]
    gain = float(np.median([arrival.gain for arrival in arrivals]))
    stated = [each for each in arrivals if each.sent.played_sample is not None]
    played = [each for each in arrivals if each.sent.is_played]
    return Measurement(
        card.name,
        row + 1,
        _db(gain),
        bool(np.abs(audio).max() >= CLIPPED),
        np.array([each.sample - each.sent.decided_sample for each in arrivals]) / SAMPLES_PER_MS,
        np.array([each.sample - (each.sent.played_sample or 0) for each in stated]) / SAMPLES_PER_MS,
        sum(each.is_played for each in card.sounds) - len(played),
        _count_broken(audio, played) if played else 0,
        _leakage(card, row, arrivals),
    )


def _find_cable(recordings: list[CardRecording]) -> tuple[CardRecording, int]:
    """The input on which the sounds are loudest."""

    def gain(card: CardRecording, row: int) -> float:
        trials = card.sounds[:: max(len(card.sounds) // TRIAL_SOUNDS, 1)]
        gains = [arrival.gain for each in trials if (arrival := _find_sound(card.audio[row], each))]
        return float(np.median(gains)) if len(gains) > 1 else 0.0

    inputs = [(gain(card, row), card, row) for card in recordings for row in range(len(card.audio))]
    best, card, row = max(inputs, key=lambda each: each[0])
    if _db(best) < MIN_GAIN_DB:
        names = " or ".join(repr(card.name) for card in recordings)
        raise SongboxError(
            f"the sounds did not come back within {LONGEST_DELAY_S:g} s on any input of {names}; "
            "check the cable, the output's volume and the input's gain"
        )
    return card, row


def _find_sound(audio: NDArray[np.float32], sent: SentSound) -> _Arrival | None:
    sound, start = sent.sound, max(sent.decided_sample, 0)
    gains = np.abs(_gains(audio, sound, start, round(LONGEST_DELAY_S * SAMPLE_RATE)))
    sample, gain = start + int(gains.argmax()), float(gains.max())
    heard = _excerpt(audio, sample, len(sound))
    is_found = gain * np.linalg.norm(sound) > MIN_CORRELATION * np.linalg.norm(heard - heard.mean())
    return _Arrival(sent, sample, gain) if is_found else None


def _gains(
    audio: NDArray[np.float32], sound: NDArray[np.float32], start: int, lags: int
) -> NDArray[np.complex128]:
    """The cross-correlation at each lag, as a gain. It is complex, since a cable may shift the phase."""
    size = 1 << (lags + len(sound)).bit_length()
    spectrum = np.fft.rfft(_excerpt(audio, start, lags + len(sound)), size) * np.fft.rfft(sound, size).conj()
    return np.asarray(2 * np.fft.ifft(spectrum, size)[:lags] / np.dot(sound, sound))


def _excerpt(audio: NDArray[np.float32], start: int, length: int) -> Floats:
    """With silence past the recording's ends."""
    excerpt, first = np.zeros(length), max(start, 0)
    part = audio[first : max(start + length, 0)]
    excerpt[first - start :][: len(part)] = part
    return excerpt


def _count_broken(audio: NDArray[np.float32], arrivals: list[_Arrival]) -> int | None:
    """Counts the sounds in which some piece is silent or out of place."""
    gains = []
    for (sound, *_), sample, _ in arrivals:
        analytic = np.fft.ifft(np.fft.rfft(sound), len(sound)).reshape(-1, PIECE_SAMPLES)
        heard = _excerpt(audio, sample, len(sound)).reshape(-1, PIECE_SAMPLES)
        gains.append(np.abs(np.vecdot(analytic, heard)) / np.vecdot(analytic, analytic).real)
    shares = np.array(gains) / np.median(gains)
    if np.median(np.abs(shares - 1)) > MAX_SCATTER:
        return None
    return int(np.sum(shares.min(axis=1) < 0.5))


def _leakage(card: CardRecording, cable_row: int, arrivals: list[_Arrival]) -> list[Leakage]:
    """All the sounds are averaged, which brings out leakage that is far below an input's noise."""

    def response(row: int, shift: int) -> Floats:
        start = -LEAK_REACH // 10 + shift
        each = (_gains(card.audio[row], sent.sound, at + start, LEAK_REACH) for sent, at, _ in arrivals)
        return np.abs(sum(each, np.zeros(LEAK_REACH))) / len(arrivals)

    reference, leaks = response(cable_row, 0).max(), []
    for row in set(range(len(card.audio))) - {cable_row}:
        # Nothing can leak before the sound has been played, so what is found there is noise.
        level, noise = response(row, 0).max(), response(row, -2 * LEAK_REACH).max()
        leaks.append(Leakage(row + 1, _db(max(level, noise) / reference), bool(level > 2 * noise)))
    return sorted(leaks, key=lambda leak: -leak.level_db)


def _db(gain: float) -> float:
    return 20 * math.log10(max(gain, 1e-7))
