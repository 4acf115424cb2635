"""Measures whether the grammar biases the labels, on real syllables spliced into new orders."""

import itertools
from collections import Counter, defaultdict

import numpy as np
from common import label, score_labels

from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

SYLLABLES = 5000
MAX_MARGIN_S = 0.06


def new_orders(model, recordings):
    """Syllable error, and the largest error in a transition probability, for each kind of order."""
    rng = np.random.default_rng(0)
    pieces = cut_syllables(recordings)
    names = sorted(pieces)
    observed = _transitions([[s.label for s in truth] for _, truth in recordings])
    natural = np.array([[observed[a].get(b, 0) for b in names] for a in names])
    branches = natural >= 0.02
    chances = {
        "any order": np.ones_like(natural),
        "only new transitions": 1.0 * (natural == 0),
        "branches reversed": np.where(branches, 1.1 - natural, 0),
    }
    results = {}
    for name, table in chances.items():
        order = [0]
        for _ in range(SYLLABLES):
            order.append(rng.choice(len(names), p=table[order[-1]] / table[order[-1]].sum()))
        spliced = [splice(pieces, [names[index] for index in order], rng)]
        (predicted,) = label(model, spliced)
        true, measured = (_transitions([[s.label for s in side]]) for side in (spliced[0][1], predicted))
        results[name] = {
            "syllable_error": score_labels(spliced, [predicted]).syllable_error,
            "probability_error": round(
                max(abs(true[a].get(b, 0) - measured[a].get(b, 0)) for a in list(true) for b in names), 4
            ),
        }
    return results


def cut_syllables(recordings):
    """By label: each syllable's audio with half the gap on either side, and its onset and offset in that."""
    pieces = defaultdict(list)
    for audio, truth in recordings:
        for before, segment, after in zip(truth, truth[1:], truth[2:], strict=False):
            start_s = segment.onset_s - min((segment.onset_s - before.offset_s) / 2, MAX_MARGIN_S)
            end_s = segment.offset_s + min((after.onset_s - segment.offset_s) / 2, MAX_MARGIN_S)
            if segment.label != UNKNOWN:
                samples = audio[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
                pieces[segment.label].append((samples, segment.onset_s - start_s, segment.offset_s - start_s))
    return pieces


def splice(pieces, labels, rng):
    parts, truth, at = [], [], 0
    for name in labels:
        samples, onset_s, offset_s = pieces[name][rng.integers(len(pieces[name]))]
        truth.append(Segment(at / SAMPLE_RATE + onset_s, at / SAMPLE_RATE + offset_s, name))
        parts.append(samples)
        at += len(samples)
    return np.concatenate(parts), truth


def _transitions(sequences):
    counts = defaultdict(Counter)
    for first, second in itertools.chain.from_iterable(map(itertools.pairwise, sequences)):
        if UNKNOWN not in (first, second):
            counts[first][second] += 1
    return defaultdict(dict, {a: {b: n / row.total() for b, n in row.items()} for a, row in counts.items()})
