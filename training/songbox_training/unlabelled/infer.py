"""Draws a sample of the unlabelled song, and makes clips of the bouts that are this bird's."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.recordings.notices import warn_once
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.data.clips import FOREIGN, Clip, ClipSet
from songbox_training.discovery.clusters import NONE
from songbox_training.discovery.sample import pieces_in_random_order
from songbox_training.discovery.segments import THRESHOLDS_DB, Piece, Rule, Spans, overlaps, steadiest_rule
from songbox_training.discovery.sounds import Sounds
from songbox_training.unlabelled.examples import Example, choose_examples, fitting_rules
from songbox_training.unlabelled.propagation import NEW, Classes, propagate

log = logging.getLogger(__name__)

MAX_SOUNDS = 3000
BATCH_SOUNDS = 1500  # Every pair in a batch is compared.
MAX_READ_S, MAX_KEPT_S = 3600.0, 900.0
OWN_SHARE, OWN_CLASSES = 0.5, 3
MIN_FAINT_SAMPLES = 10 * SAMPLE_RATE // 1000


def add_unlabelled(clips: ClipSet, recordings: Sequence[Path], channel: int | None, seed: int) -> ClipSet:
    """Return the clips, and model-labelled ones after them. The recordings' label files are not read."""
    # The number of threads would change the rounding.
    with threadpool_limits(1):
        pieces = _draw_sample(recordings, channel, clips.highest_hz, np.random.default_rng(seed))
        added = list(_infer_clips(clips, pieces))
    if not added:
        log.warning(
            "the unlabelled recordings are left out, because no bout in them is like the labelled song"
        )
    sequences = [clip.sequence for clip in added]
    counts = Counter(label for sequence in sequences for label in sequence)
    return replace(
        clips, song=clips.song + added, sequences=clips.sequences + sequences, model_labelled=counts
    )


def _infer_clips(clips: ClipSet, pieces: Sequence[Piece]) -> Iterator[Clip]:
    examples = choose_examples(clips)
    rule = steadiest_rule(pieces, fitting_rules(examples))
    batches = math.ceil(sum(len(piece.segment(rule)) for piece in pieces) / BATCH_SOUNDS)
    for first in range(batches):
        yield from _label_batch(examples, pieces[first::batches], rule, clips.labels)


def _draw_sample(
    recordings: Sequence[Path], channel: int | None, highest_hz: int, rng: np.random.Generator
) -> list[Piece]:
    pieces, sounds, read_s, kept_s = [], 0, 0.0, 0.0
    for ranked in pieces_in_random_order(recordings, channel, highest_hz, rng, lambda e: warn_once(str(e))):
        read_s += (seconds := len(ranked.piece.audio) / SAMPLE_RATE)
        if ranked.syllables:
            pieces.append(ranked.piece)
            sounds, kept_s = sounds + ranked.sounds, kept_s + seconds
        if sounds >= MAX_SOUNDS or read_s >= MAX_READ_S or kept_s >= MAX_KEPT_S:
            break
    return pieces


def _label_batch(
    examples: Sequence[Example], pieces: Sequence[Piece], rule: Rule, labels: list[str]
) -> Iterator[Clip]:
    matches, spans = [example.match(rule) for example in examples], [piece.segment(rule) for piece in pieces]
    given = np.concatenate([match.classes for match in matches])
    corrections = np.concatenate([match.corrections for match in matches])
    known = given[(given != NONE) & (given < len(labels))]
    if not len(known) or not any(map(len, spans)):
        return
    sounds = Sounds([*(example.piece for example in examples), *pieces], [m.spans for m in matches] + spans)
    classes = propagate(np.pad(given, (0, sum(map(len, spans))), constant_values=NONE), sounds)
    classes[classes == len(labels)] = NONE
    # Each class gets its edges where the labelled song has them.
    edges = sounds.spans.copy()
    for number in np.unique(known):
        edges[classes == number] += np.median(corrections[given == number], axis=0).astype(np.int64)
    names = dict(enumerate(labels)) | {NONE: UNKNOWN, NEW: FOREIGN}
    indices = np.arange(len(given), len(classes))
    for bout in np.split(indices, np.flatnonzero(~sounds.follows[indices])[1:]):
        if _is_own_song(classes[bout], known):
            piece = sounds.pieces[sounds.piece_index[bout[0]]]
            yield _clip(piece, sounds.spans[bout], edges[bout], [names[number] for number in classes[bout]])


def _is_own_song(classes: Classes, examples: Classes) -> bool:
    """Another bird, or a run of calls, can resemble a few classes, but not most of the labelled song."""
    labelled = classes[classes >= 0]
    return bool(
        len(labelled) >= OWN_SHARE * len(classes)
        and np.isin(examples, labelled).mean() >= OWN_SHARE
        and len(set(labelled)) >= min(OWN_CLASSES, len(set(examples)))
    )


def _clip(piece: Piece, spans: Spans, edges: Spans, labels: list[str]) -> Clip:
    """Cut out a bout. Its sounds lie at `spans`, and their syllables at `edges`."""
    start, end = max(spans[0, 0] - SILENCE_SAMPLES, 0), min(spans[-1, 1] + SILENCE_SAMPLES, len(piece.audio))
    # The piece's edge may have cut a syllable.
    cut = (spans[:, 0] < MIN_FAINT_SAMPLES) | (spans[:, 1] > len(piece.audio) - MIN_FAINT_SAMPLES)
    rows = [
        (onset, offset, UNKNOWN if is_cut else label)
        for (onset, offset), label, is_cut in zip(edges.tolist(), labels, cut, strict=True)
    ]
    # A syllable that is too soft for the rule must not be learnt as silence.
    faint = piece.loud_spans(Rule(min(THRESHOLDS_DB)), MIN_FAINT_SAMPLES)
    rows += [
        (onset, offset, UNKNOWN) for onset, offset in faint[~overlaps(faint, edges).any(axis=1)].tolist()
    ]
    segments, last = [], start
    for onset, offset, label in sorted(rows):
        if (onset := max(onset, last)) < (offset := min(offset, end)):
            segments.append(Segment((onset - start) / SAMPLE_RATE, (offset - start) / SAMPLE_RATE, label))
            last = offset
    return Clip(piece.audio[start:end].copy(), segments, model_labelled=True)
