"""The history network: one hidden layer that predicts a syllable from the traces at its onset.

It is small enough for numpy, so it needs no torch.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from songbox.analysis.traces import Float32s, history_traces
from songbox.grammar.bouts import Song
from songbox.grammar.contexts import FOLDS, Corpus, Ints

TAUS_S = (0.05, 0.1, 0.2, 0.3)
HIDDEN = 128
BATCH = 256
LEARNING_RATE = 0.01
MAX_ROUND_STEPS = 200  # The validation songs are scored after each round.
TRIAL_ROUNDS, MAX_ROUNDS, HALVINGS = 3, 30, 5
VALIDATION_SHARE, MAX_VALIDATION = 6, 10_000
SCORED_AT_ONCE = 4096
_ZEROS = np.zeros((SCORED_AT_ONCE, HIDDEN), np.float32)  # `np.maximum` is five times slower with a plain 0.

Split = tuple[Ints, Ints]


class HistoryFit(Struct, frozen=True):
    """`tau_s` does best on the validation songs of all folds together."""

    likelihood: float
    tau_s: float
    validation_by_tau_s: dict[float, float]


def fit_history(songs: Sequence[Song], seed: int = 0) -> HistoryFit:
    """Cross-validates on the other models' folds. Each fold chooses its own tau and when to stop."""
    corpus, random = Corpus([song.labels for song in songs], seed), np.random.default_rng(seed)
    splits = [_split(corpus, fold, random) for fold in range(FOLDS)]
    best: dict[int, _Network] = {}
    validation = {}
    with threadpool_limits(1):  # More threads would only slow products this small.
        for tau_s in TAUS_S:
            traces = history_traces(songs, corpus.labels, tau_s)
            trials = [_Network(tau_s, traces, corpus.codes, split, random) for split in splits]
            for fold, network in enumerate(trials):
                network.train(traces, TRIAL_ROUNDS)
                if fold not in best or network.best_nats > best[fold].best_nats:
                    best[fold] = network
            validation[tau_s] = math.exp(sum(network.best_nats for network in trials) / FOLDS)
        nats = 0.0
        for fold, network in best.items():
            traces = history_traces(songs, corpus.labels, network.tau_s)
            network.train(traces, MAX_ROUNDS)
            nats += network.log_likelihood(traces, np.flatnonzero(corpus.fold == fold))
    return HistoryFit(math.exp(nats / len(corpus.codes)), max(TAUS_S, key=validation.__getitem__), validation)


def _split(corpus: Corpus, held_out: int, random: Generator) -> Split:
    """The syllables outside a fold, divided by song into training and validation."""
    outside = corpus.fold != held_out
    songs = random.permutation(np.unique(corpus.song[outside]))
    validating = np.isin(corpus.song, songs[::VALIDATION_SHARE])
    validation = random.permutation(np.flatnonzero(validating))[:MAX_VALIDATION]
    return np.flatnonzero(outside & ~validating), validation


class _Network:
    def __init__(self, tau_s: float, traces: Float32s, codes: Ints, split: Split, random: Generator) -> None:
        self.tau_s, self.best_nats = tau_s, -math.inf
        self._codes, (self._training, self._validation), self._random = codes, split, random
        sample = traces[random.choice(self._training, MAX_VALIDATION)]
        self._mean, self._scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(0.01))
        classes = traces.shape[1]
        # All weights are views of one array, so that Adam takes one step for them all.
        size = 2 * classes * HIDDEN + HIDDEN + classes
        self._weights, self._mean_gradient, self._mean_square = np.zeros((3, size), np.float32)
        into, hidden_bias, out, out_bias = np.split(self._weights, np.cumsum([classes, 1, classes]) * HIDDEN)
        self._layers = into.reshape(classes, HIDDEN), hidden_bias, out.reshape(HIDDEN, classes), out_bias
        self._layers[0][:] = random.normal(0, math.sqrt(2 / classes), (classes, HIDDEN))
        self._best = self._weights.copy()
        self._steps = self._halvings = 0

    def train(self, traces: Float32s, rounds: int) -> None:
        """Whenever validation stalls, goes back to the best weights and halves the rate."""
        steps = min(MAX_ROUND_STEPS, max(10, 2 * len(self._training) // BATCH))
        for _ in range(rounds):
            for batch in self._random.choice(self._training, (steps, BATCH)):
                self._step(traces[batch], self._codes[batch])
            nats = self.log_likelihood(traces, self._validation) / len(self._validation)
            self._halvings += nats < self.best_nats + 1e-4
            if nats > self.best_nats:
                self.best_nats, self._best = nats, self._weights.copy()
            self._weights[:] = self._best
            if self._halvings > HALVINGS:
                return

    def log_likelihood(self, traces: Float32s, syllables: Ints) -> float:
        nats = 0.0
        for part in np.array_split(syllables, len(syllables) // SCORED_AT_ONCE + 1):
            logs = log_softmax(self._forward(traces[part])[2], axis=1)
            nats += float(logs[np.arange(len(part)), self._codes[part]].sum(dtype=float))
        return nats

    def _forward(self, traces: Float32s) -> tuple[Float32s, Float32s, Float32s]:
        into, hidden_bias, out, out_bias = self._layers
        inputs = (traces - self._mean) * self._scale
        hidden = inputs @ into
        hidden += hidden_bias
        np.maximum(hidden, _ZEROS[: len(hidden)], out=hidden)
        return inputs, hidden, hidden @ out + out_bias

    def _step(self, traces: Float32s, codes: Ints) -> None:
        inputs, hidden, scores = self._forward(traces)
        highest = scores.T.copy().max(axis=0)  # numpy is slow along short rows.
        # The floor keeps out denormal numbers, which are slow.
        error = np.exp(np.maximum(scores - highest[:, None], -20))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(BATCH), codes] -= 1
        back = error @ self._layers[2].T
        back *= hidden > 0
        by_layer = inputs.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
        gradient = np.concatenate(by_layer, axis=None)
        self._steps += 1
        self._mean_gradient += 0.1 * (gradient + 1e-12 - self._mean_gradient)
        self._mean_square += 0.001 * (gradient**2 + 1e-12 - self._mean_square)
        rate = LEARNING_RATE / 2**self._halvings * math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        self._weights -= rate * self._mean_gradient / np.sqrt(self._mean_square)
