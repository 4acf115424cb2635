"""Lays out many boxes' HMMs for the Viterbi search, and turns what is decided into syllables."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model
from songbox.model.manifest import PARTS, Decoding
from songbox.recogniser import viterbi
from songbox.recogniser.early import EarlyLabeller
from songbox.recogniser.features import Floats
from songbox.recogniser.network import Heads
from songbox.recogniser.novelty import NoveltyDetector, NoveltyState
from songbox.song import EarlyLabel, Syllable

MAX_PREVIOUS_SYLLABLES = 32
"""An early label carries this many of the syllables before it."""


class DecoderState(NamedTuple):
    stream: np.void
    tokens: viterbi.Table
    records: viterbi.Table
    first_sample: int
    latest: deque[Syllable]
    early: np.void
    novelty: NoveltyState


class Decoder:
    """Decodes one stream for each model, up to `frames` frames at a time."""

    def __init__(self, models: Sequence[Model], frames: int) -> None:
        self._manifests = [model.manifest for model in models]
        self._classes = [manifest.classes for manifest in self._manifests]
        self._hop = models[0].manifest.features.hop_samples
        slots = len(models)
        contexts = max(len(model.hmm.newest_class) for model in models)
        classes = max(model.hmm.classes for model in models)
        wait = max(manifest.decoding.max_wait_frames for manifest in self._manifests)

        self._streams = np.zeros(slots, viterbi.STREAM)
        self._newest_class = np.zeros((slots, contexts), np.int32)
        self._next_context = np.zeros((slots, contexts, classes), np.int32)
        self._entry_score = np.zeros((slots, contexts, classes), np.float32)
        self._tokens = np.zeros((slots, contexts, PARTS + 1), viterbi.TOKEN)
        # The beam leaves few contexts with a token, and the search passes over the others.
        self._active_contexts = np.zeros((slots, contexts), bool)
        self._records = np.zeros((slots, (wait + 2) * contexts), viterbi.RECORD)
        # A syllable takes PARTS frames, and a peek comes at most every other frame.
        self._rows = np.zeros(slots * (frames + 2) * (wait // PARTS + 3), viterbi.ROW)
        self._early_labeller = EarlyLabeller(models, frames)
        self._novelty = NoveltyDetector(models, frames, self._next_context)
        self.first_samples = np.zeros(slots, np.int64)
        self._latest = [deque[Syllable](maxlen=MAX_PREVIOUS_SYLLABLES) for _ in models]

        for slot, model in enumerate(models):
            stream, decoding = self._streams[slot], model.manifest.decoding
            contexts, classes = len(model.hmm.newest_class), model.hmm.classes
            stream["contexts"], stream["classes"] = contexts, classes
            stream["unknown_bias"], stream["beam"] = decoding.unknown_bias, decoding.beam
            stream["max_wait"] = decoding.max_wait_frames
            stream["records"] = (decoding.max_wait_frames + 2) * contexts
            self._newest_class[slot, :contexts] = model.hmm.newest_class
            self._next_context[slot, :contexts, :classes] = model.hmm.next_context
            self._entry_score[slot, :contexts, :classes] = entry_scores(model)
            self.reset(slot, 0)

    def reset(self, slot: int, first_sample: int) -> None:
        stream, tokens = self._streams[slot], self._tokens[slot]
        stream["frame"] = stream["complete"] = -self._manifests[slot].delay_frames
        stream["decided"] = tokens["record"] = viterbi.NONE
        tokens["score"] = viterbi.PRUNED
        tokens["score"][0, viterbi.SILENCE] = 0
        self._active_contexts[slot] = True
        self.first_samples[slot] = first_sample
        self._latest[slot].clear()
        self._early_labeller.reset(slot)
        self._novelty.reset(slot)

    def is_in_silence(self, slot: int) -> bool:
        """Whether the best path is in silence, and every syllable on it has been given out."""
        tokens = self._tokens[slot]
        return bool(self._silent_tokens(slot).flat[tokens["score"].argmax()])

    def skip(self, slot: int, frames: int) -> None:
        """Stay in silence for so many frames."""
        self._tokens[slot]["score"][~self._silent_tokens(slot)] = viterbi.PRUNED
        self._streams[slot]["frame"] += frames
        self._early_labeller.skip(slot, frames)

    def get_state(self, slot: int) -> DecoderState:
        stream = self._streams[slot].copy()
        tokens, records = self._tokens[slot, : stream["contexts"]], self._records[slot, : stream["records"]]
        first_sample, early = int(self.first_samples[slot]), self._early_labeller.get_state(slot)
        latest, novelty = self._latest[slot].copy(), self._novelty.get_state(slot, stream["frame"])
        return DecoderState(stream, tokens.copy(), records.copy(), first_sample, latest, early, novelty)

    def set_state(self, slot: int, state: DecoderState) -> None:
        self._streams[slot] = state.stream
        self._tokens[slot, : len(state.tokens)] = state.tokens
        self._active_contexts[slot] = True
        self._records[slot, : len(state.records)] = state.records
        self.first_samples[slot], self._latest[slot] = state.first_sample, state.latest
        self._early_labeller.set_state(slot, state.early)
        self._novelty.set_state(slot, state.stream["frame"], state.novelty)

    def decode(
        self, heads: Heads, valid_frames: NDArray[np.int64], ending: NDArray[np.bool_]
    ) -> list[tuple[int, Syllable | EarlyLabel]]:
        """Return what these frames decide, with its slot. The streams marked in `ending` end after them."""
        logits, early_logits, shifts, embeddings = heads
        early_rows = iter(
            () if early_logits is None else self._early_labeller.label(early_logits, valid_frames)
        )
        tables = self._streams, self._newest_class, self._next_context, self._entry_score
        state, peeks = (self._tokens, self._active_contexts, self._records), self._early_labeller.label_frames
        count = viterbi.search(*tables, *state, logits, shifts, valid_frames, peeks, ending, self._rows)
        if embeddings is not None:
            self._novelty.check(embeddings, valid_frames, self._streams, self._rows[:count])

        results: list[tuple[int, Syllable | EarlyLabel]] = []
        guesses: list[Syllable] = []
        for kind, slot, *row in self._rows[:count].tolist():
            if kind == viterbi.DECIDED:
                self._latest[slot].append(syllable := self._syllable(slot, *row))
                results.append((slot, syllable))
            elif kind == viterbi.GUESSED:
                guesses.insert(0, self._syllable(slot, *row))
            else:
                results.append((slot, self._early_label(slot, guesses, *next(early_rows))))
                guesses = []
        return results

    def is_quiet(self) -> bool:
        # Even in silence, some path has only just tried the start of a syllable.
        return bool(
            (self._streams["frame"] - self._streams["complete"]).max() < 2 * viterbi.MAX_SHIFT + PARTS
        )

    def complete_until(self) -> NDArray[np.int64]:
        complete: NDArray[np.int64] = (self._streams["complete"] * self._hop).astype(np.int64)
        return self.first_samples + np.maximum(complete, 0)

    def _silent_tokens(self, slot: int) -> NDArray[np.bool_]:
        is_decided = self._tokens[slot]["record"] <= self._streams[slot]["decided"]
        return np.asarray(is_decided & (np.arange(PARTS + 1) == viterbi.SILENCE))

    def _syllable(self, slot: int, label: int, onset: float, offset: float, evidence: float) -> Syllable:
        first, latest = int(self.first_samples[slot]), self._latest[slot]
        # The network moves each boundary on its own, so two could cross.
        onset_sample = max(first + round(onset * self._hop), latest[-1].offset_sample if latest else first)
        offset_sample = max(first + round(offset * self._hop), onset_sample + 1)
        chance = confidence(evidence, self._manifests[slot].decoding)
        return Syllable(onset_sample, offset_sample, self._classes[slot][label], chance)

    def _early_label(
        self, slot: int, guesses: list[Syllable], label: int, onset: float, decided: int, probability: float
    ) -> EarlyLabel:
        first = int(self.first_samples[slot])
        onset_sample = first + max(round(onset * self._hop), 0)
        # If the early label came late, the search has already reached the same syllable.
        others = (guess for guess in guesses if guess.onset_sample < onset_sample - PARTS * self._hop)
        before = (*self._latest[slot], *others)[-MAX_PREVIOUS_SYLLABLES:]
        return EarlyLabel(
            onset_sample, first + decided * self._hop, self._classes[slot][label], probability, before
        )


def entry_scores(model: Model) -> Floats:
    """Return the score that a path gains for starting each class in each context."""
    decoding = model.manifest.decoding
    scores = decoding.grammar_weight * np.log(model.hmm.probability) - decoding.syllable_cost
    return np.asarray(scores, np.float32)


def log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(probability / (1 - probability))


def confidence(evidence: float, decoding: Decoding) -> float:
    """Estimate the chance that a label is right from its class's mean probability over the syllable."""
    return 0.5 + 0.5 * math.tanh(
        (decoding.confidence_slope * log_odds(evidence) + decoding.confidence_bias) / 2
    )
