"""Real syllables, put together by a known grammar, with a pitch and a tempo that can drift."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import soxr
from common import load

from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

LEAD_SAMPLES = 96  # A piece starts this long before its syllable.
MAX_GAP_S = 0.15
MIN_EXAMPLES = 10
BOUT_SYLLABLES = 50


class Singer:
    """Each piece is a syllable with the gap after it, so a transition sounds as it did in the recordings."""

    def __init__(self, folder):
        pieces = defaultdict(list)
        for audio, segments in load(folder):
            for own, following in pairwise(segments):
                start, end = (round(each.onset_s * SAMPLE_RATE) - LEAD_SAMPLES for each in (own, following))
                if (
                    start >= 0
                    and UNKNOWN not in (own.label, following.label)
                    and following.onset_s - own.offset_s < MAX_GAP_S
                ):
                    pieces[own.label, following.label].append((audio[start:end], own.offset_s - own.onset_s))
        self._pieces = {pair: own for pair, own in pieces.items() if len(own) >= MIN_EXAMPLES}
        self.weights = {pair: float(len(own)) for pair, own in self._pieces.items()}

    def bout(self, rise, dice):
        """Audio and segments. The pitch and the tempo are higher by the share `rise`."""
        parts, segments, label, at = [], [], min(self.weights)[0], 0
        for _ in range(BOUT_SYLLABLES):
            pairs = [pair for pair in self.weights if pair[0] == label]
            weights = np.array([self.weights[pair] for pair in pairs])
            pair = pairs[dice.choice(len(pairs), p=weights / weights.sum())]
            audio, duration_s = self._pieces[pair][dice.integers(len(self._pieces[pair]))]
            onset_s = (at + LEAD_SAMPLES) / SAMPLE_RATE
            segments.append(Segment(onset_s / (1 + rise), (onset_s + duration_s) / (1 + rise), label))
            parts.append(audio)
            label, at = pair[1], at + len(audio)
        return soxr.resample(np.concatenate(parts), SAMPLE_RATE * (1 + rise), SAMPLE_RATE), segments


def in_silence(audio, segments, dice, before_s=1, after_s=1):
    """The bout with a quiet room before and after it."""
    before, after = (
        dice.normal(0, 3e-4, each * SAMPLE_RATE).astype(np.float32) for each in (before_s, after_s)
    )
    moved = [Segment(onset_s + before_s, offset_s + before_s, label) for onset_s, offset_s, label in segments]
    return np.concatenate([before, audio, after]), moved
