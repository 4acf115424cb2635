"""Finds the sounds of the labelled song in the same way as those of the unlabelled song."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox_training.data.clips import Clip, ClipSet
from songbox_training.discovery.clusters import NONE
from songbox_training.discovery.sample import PIECE_S
from songbox_training.discovery.segments import RULES, Piece, Rule, Spans, overlaps
from songbox_training.unlabelled.propagation import Classes

ENOUGH_SYLLABLES = 600
MAX_PIECES = 20
TOUCHING_SHARE = 0.25  # Of the shorter of a sound and a syllable.
PAIRED_SHARE = 0.5  # Of the longer.
NEARLY_BEST = 0.98


class Match(NamedTuple):
    """The sounds that a rule finds in labelled song."""

    spans: Spans
    classes: Classes
    """A sound that is not one whole syllable has the class after the last, and one in a `?` has NONE."""
    corrections: Spans
    """The samples from each sound's edges to those of its syllable."""


class Example:
    """A piece of labelled song."""

    def __init__(self, clips: Sequence[Clip], labels: list[str], highest_hz: int) -> None:
        self.piece = Piece(np.concatenate([clip.audio for clip in clips]), highest_hz)
        starts = np.cumsum([0, *(len(clip.audio) for clip in clips[:-1])])
        spans = [
            start + SAMPLE_RATE * np.array(s[:2])
            for start, clip in zip(starts, clips, strict=True)
            for s in clip.segments
        ]
        self._spans: Spans = np.round(spans).astype(np.int64)
        self._classes = np.array(
            [NONE if s.label == UNKNOWN else labels.index(s.label) for clip in clips for s in clip.segments]
        )
        self.other_class = len(labels)

    def match(self, rule: Rule) -> Match:
        spans = self.piece.segment(rule)
        shared = overlaps(spans, self._spans)
        syllables = shared.argmax(axis=1)
        longer = np.maximum(np.diff(spans), np.diff(self._spans[syllables]))[:, 0]
        # Only a sound and a syllable that overlap nothing else are a pair.
        touching = shared > TOUCHING_SHARE * np.minimum(np.diff(spans), np.diff(self._spans).T)
        paired = (touching.sum(axis=1) == 1) & (touching.sum(axis=0)[syllables] == 1)
        paired &= shared.max(axis=1) > PAIRED_SHARE * longer
        classes = np.where(paired, self._classes[syllables], self.other_class)
        classes[touching[:, self._classes == NONE].any(axis=1)] = NONE
        return Match(spans, classes, self._spans[syllables] - spans)


def choose_examples(clips: ClipSet) -> list[Example]:
    """Take a minute or two of the labelled song, with as many of every class as can be."""
    groups: list[list[Clip]] = [[]]
    for clip in clips.song:
        if sum(other.seconds for other in groups[-1]) >= PIECE_S:
            groups.append([])
        groups[-1].append(clip)
    left = [
        (group, Counter(label for clip in group for label in clip.sequence if label != UNKNOWN))
        for group in groups
    ]
    examples, taken = list[Example](), Counter[str]()
    while left and taken.total() < ENOUGH_SYLLABLES and len(examples) < MAX_PIECES:
        gains = [sum(1 / (1 + taken[label]) for label in counts) for _, counts in left]
        group, counts = left.pop(int(np.argmax(gains)))
        examples.append(Example(group, clips.labels, clips.highest_hz))
        taken += counts
    return examples


def fitting_rules(examples: Sequence[Example]) -> list[Rule]:
    """Return the rules that cut the song most nearly as its labels do."""
    pairs = np.zeros(len(RULES))
    for example in examples:
        for index, rule in enumerate(RULES):
            classes = example.match(rule).classes
            pairs[index] += np.count_nonzero((classes != NONE) & (classes != example.other_class))
    return [rule for rule, count in zip(RULES, pairs, strict=True) if count >= NEARLY_BEST * pairs.max()]
