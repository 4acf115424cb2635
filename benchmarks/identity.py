"""Identifies the singer by each bird's own model, and by Ikeda and Takahashi's self-organising reservoir.

Every bout gets the same gain and the same loud background, so that neither method can go by the room.
"""

import itertools
from functools import partial

import numpy as np
import scipy.signal

from songbox.grammar.bouts import MIN_SYLLABLES, is_bout_gap
from songbox.live.alerts.identifier import BirdIdentifier
from songbox.model.manifest import Features
from songbox.recogniser.features import extract
from songbox.song import SAMPLE_RATE

SONG_RMS = 0.03
BACKGROUND_DB = -20
MAX_BOUT_S = 4.0
FEATURES = Features(hop_samples=256, high_hz=10_000, bins_per_band=4)
MAP_SIDE, LEAK, RADIUS, RIDGE = 14, 0.3, 0.9, 1e-2


def compare(models, training, test):
    """Each argument is keyed by bird. Shares are of bouts, averaged over birds."""
    rng = np.random.default_rng(0)
    training_bouts, test_bouts = (
        {bird: list(bouts(of_bird, rng)) for bird, of_bird in side.items()} for side in (training, test)
    )
    loaders = {name: partial(models.get, name) for name in models}
    identifier, reservoir = BirdIdentifier(loaders), Reservoir(training_bouts, rng)

    def share(right):
        return round(
            float(np.mean([np.mean([right(b, audio) for audio in test_bouts[b]]) for b in test_bouts])), 4
        )

    def swapped(bird, audio):
        return np.mean([identifier.sounds_like(box, audio) == bird for box in models if box != bird])

    def unknown_bird(bird, audio):
        others = BirdIdentifier({name: load for name, load in loaders.items() if name != bird})
        return np.mean([others.sounds_like(box, audio) is None for box in models if box != bird])

    return {
        "bouts": sum(map(len, test_bouts.values())),
        "models": {
            "own bird accepted": share(lambda bird, audio: identifier.sounds_like(bird, audio) == bird),
            "swapped bird identified": share(swapped),
            "unknown bird rejected": share(unknown_bird),
        },
        # The reservoir must choose one of the birds that it was trained on.
        "reservoir": {"bird identified": share(lambda bird, audio: reservoir.identify(audio) == bird)},
    }


def bouts(recordings, rng):
    """Yield the start of each bout, at a standard gain and background."""
    for audio, truth in recordings:
        onsets, offsets = (np.rint([s[side] * SAMPLE_RATE for s in truth]) for side in (0, 1))
        breaks = 1 + np.flatnonzero(is_bout_gap(offsets[:-1], onsets[1:]))
        for first, end in itertools.pairwise([0, *breaks, len(truth)]):
            if end - first >= MIN_SYLLABLES:
                onset_s = max(truth[first].onset_s - 0.05, 0)
                offset_s = min(truth[end - 1].offset_s + 0.05, onset_s + MAX_BOUT_S)
                yield _equalised(audio[round(onset_s * SAMPLE_RATE) : round(offset_s * SAMPLE_RATE)], rng)


def _equalised(audio, rng):
    song = scipy.signal.sosfilt(scipy.signal.butter(4, 400, "high", fs=SAMPLE_RATE, output="sos"), audio)
    noise = rng.normal(0, 10 ** (BACKGROUND_DB / 20), len(song))
    return (SONG_RMS * (song / song.std() + noise)).astype(np.float32)


class Reservoir:
    """An echo state network whose input weights are a self-organising map, with a linear read-out."""

    def __init__(self, songs, rng):
        self._birds = list(songs)
        frames = np.concatenate([_spectra(audio) for of_bird in songs.values() for audio in of_bird])
        self._mean, self._scale = frames.mean(0), frames.std()
        self._map = _self_organise((frames - self._mean) / self._scale, rng)
        recurrent = rng.normal(size=(MAP_SIDE**2,) * 2) * (rng.random((MAP_SIDE**2,) * 2) < 0.1)
        self._recurrent = recurrent * RADIUS / np.abs(np.linalg.eigvals(recurrent)).max()

        states = [np.concatenate([self._states(audio) for audio in of_bird]) for of_bird in songs.values()]
        # Each bird weighs the same, however much it sang.
        spread = sum(of_bird.T @ of_bird / len(of_bird) for of_bird in states) + RIDGE * np.eye(
            MAP_SIDE**2 + 1
        )
        self._read_out = np.linalg.solve(spread, np.stack([of_bird.mean(0) for of_bird in states], axis=1))

    def identify(self, audio):
        return self._birds[np.argmax(self._states(audio).mean(0) @ self._read_out)]

    def _states(self, audio):
        drive = (_spectra(audio) - self._mean) / self._scale @ self._map.T / FEATURES.bands
        states, state = np.ones((len(drive), MAP_SIDE**2 + 1)), np.zeros(MAP_SIDE**2)
        for frame, inputs in enumerate(drive):
            states[frame, 1:] = state = state + LEAK * (np.tanh(inputs + self._recurrent @ state) - state)
        return states


def _spectra(audio):
    return extract(audio, np.arange(0, len(audio) - FEATURES.window_samples, FEATURES.hop_samples), FEATURES)


def _self_organise(frames, rng):
    """A batch map: each unit moves to the mean of the frames won by it and its neighbours."""
    places = np.array(list(itertools.product(range(MAP_SIDE), repeat=2)))
    apart = ((places[:, None] - places) ** 2).sum(2)
    units = frames[rng.choice(len(frames), len(places))]
    for radius in np.geomspace(MAP_SIDE / 2, 0.5, 15):
        sample = frames[rng.choice(len(frames), 5000)]
        weights = np.exp(-apart / 2 / radius**2)[:, ((units**2).sum(1) - 2 * sample @ units.T).argmin(1)]
        units = weights @ sample / weights.sum(1, keepdims=True)
    return units
