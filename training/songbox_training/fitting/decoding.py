"""Chooses the decoder's settings and calibrates confidence, by running the recogniser on held-out song."""

import numpy as np
import scipy.optimize
from msgspec.structs import replace
from numpy.typing import NDArray

from songbox.model.file import Model
from songbox.model.manifest import Decoding, Manifest, Validation
from songbox.offline.score import Score, score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recogniser.decoder import log_odds
from songbox.recordings.labels import to_segment
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable
from songbox_training.data.clips import Clip
from songbox_training.data.scenes import SceneMaker

AUGMENTED_CLIPS = 32
SAMPLES = 3 * SAMPLE_RATE
# The slope and bias of the log odds that held-out real song usually gives, and their standard deviation.
PRIOR_MEAN, PRIOR_SPREAD = np.array([1.6, -0.2]), 0.3


def choose_decoding(
    candidates: list[Model], held_out: list[Clip], augmented: list[Clip]
) -> tuple[int, Manifest, Score]:
    """Return the best candidate's index, its calibrated manifest, and its score on `held_out` alone."""
    clips = held_out + augmented
    results = recognise(candidates, clips)
    edits = [score_clips(clips, result).edits for result in results]
    # A few errors are mostly luck, so another candidate must beat the first by their standard deviation.
    best = int(np.argmin(edits)) if min(edits) < edits[0] - np.sqrt(edits[0]) else 0
    model = candidates[best]
    model = model.with_manifest(decoding=_calibrate(model.manifest.decoding, clips, results[best]))

    (final,) = recognise([model], held_out)
    result, syllables = score_clips(held_out, final), [syllable for found in final for syllable in found]
    known = [syllable.confidence for syllable in syllables if syllable.label != UNKNOWN]
    validation = Validation(
        syllables=result.syllables,
        syllable_error=result.syllable_error,
        matching_error=result.matching_error,
        mean_confidence=round(float(np.mean(known)), 4) if known else None,
        unknown_share=round(1 - len(known) / len(syllables), 4) if syllables else None,
    )
    return best, replace(model.manifest, validation=validation), result


def augmented_clips(held_out: list[Clip], labels: list[str], rng: np.random.Generator) -> list[Clip]:
    """Clean song has too few errors to choose by, and it rewards a grammar that forces the usual order."""
    scenes, clips = SceneMaker(held_out, [], labels, rng), []
    for number in range(AUGMENTED_CLIPS):
        scene = scenes.shuffled(SAMPLES, foreign_share=0) if number % 2 else scenes.anywhere(SAMPLES)
        scenes.room.augment(scene.audio)
        segments = []
        for onset, offset, index in zip(scene.onsets, scene.offsets, scene.classes, strict=True):
            # Nobody could label a syllable that the scene's edge cuts.
            label = labels[index] if index >= 0 and onset >= 0 and offset <= SAMPLES else UNKNOWN
            segments.append(Segment(onset / SAMPLE_RATE, offset / SAMPLE_RATE, label))
        clips.append(Clip(scene.audio, segments))
    return clips


def recognise(models: list[Model], clips: list[Clip]) -> list[list[list[Syllable]]]:
    """Return the syllables that each model finds in each clip."""
    recogniser, boxes = Recogniser(models, "cpu", OFFLINE_STEP_MS // 4, early=False), range(len(models))
    found, restart = [], dict.fromkeys(boxes, 0)
    for clip in clips:
        found.append(recogniser.hear(dict.fromkeys(boxes, clip.audio)) + recogniser.finish_together(restart))
    return [[[syllable for source, syllable in pairs if source == box] for pairs in found] for box in boxes]


def score_clips(clips: list[Clip], results: list[list[Syllable]]) -> Score:
    pairs = zip(clips, results, strict=True)
    return score((clip.segments, list(map(to_segment, found)), clip.seconds) for clip, found in pairs)


def _calibrate(decoding: Decoding, clips: list[Clip], results: list[list[Syllable]]) -> Decoding:
    """Fit a logistic regression from raw confidence to being right. With few errors the prior decides."""
    rows = [
        (log_odds(syllable.confidence), 1 if truth == syllable.label else -1)
        for clip, found in zip(clips, results, strict=True)
        for syllable in found
        if UNKNOWN not in (truth := true_label(syllable, clip.segments), syllable.label)
    ]
    odds, signs = np.reshape(rows, (-1, 2)).T

    def loss(line: NDArray[np.float64]) -> float:
        misfit = np.logaddexp(0, -signs * (line[0] * odds + line[1])).sum()
        return float(misfit + np.sum(((line - PRIOR_MEAN) / PRIOR_SPREAD) ** 2) / 2)

    slope, bias = scipy.optimize.minimize(loss, PRIOR_MEAN).x.round(3).tolist()
    return replace(decoding, confidence_slope=slope, confidence_bias=bias)


def true_label(syllable: Syllable, segments: list[Segment]) -> str | None:
    """Return the reference label at the syllable's middle."""
    middle_s = (syllable.onset_sample + syllable.offset_sample) / 2 / SAMPLE_RATE
    return next((s.label for s in segments if s.onset_s <= middle_s < s.offset_s), None)
