"""Chooses decoder settings and calibrates confidence on validation song, with the real recogniser."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
from msgspec.structs import replace as replace_fields

from songbox.model import Model
from songbox.model.manifest import Decoding, Validation
from songbox.offline.score import Score, score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recogniser.decoder import log_odds
from songbox.recordings.labels import to_segment
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable
from songbox_training.data.clip_bank import UNLABELLED, ClipBank
from songbox_training.data.clips import Clip
from songbox_training.data.scenes import Composer

ALTERED_SCENES = 32
SCENE_SAMPLES = 3 * SAMPLE_RATE
# Slope and bias on the log-odds scale, as real song that training did not hear gives them.
USUAL_LINE = np.array([1.6, -0.2])
USUAL_SPREAD = np.array([0.3, 0.3])


class DecoderChoice(NamedTuple):
    candidate: int
    decoding: Decoding
    validation: Validation
    score: Score


def choose(candidates: list[Model], held_out: list[Clip], altered: list[Clip]) -> DecoderChoice:
    """The first candidate, unless another does clearly better. The scores are of `held_out` alone."""
    clips = held_out + altered
    heard = _recognise(candidates, clips)
    edits = [_score(clips, own).edits for own in heard]
    # A handful of errors is mostly luck: another setting has to win by their standard deviation.
    best = int(np.argmin(edits)) if min(edits) < edits[0] - np.sqrt(edits[0]) else 0
    model = candidates[best]
    decoding = _calibrate(model.manifest.decoding, clips, heard[best])

    (final,) = _recognise([with_decoding(model, decoding)], held_out)
    result, syllables = _score(held_out, final), [syllable for own in final for syllable in own]
    named = [syllable.confidence for syllable in syllables if syllable.label != UNKNOWN]
    validation = Validation(
        syllables=result.syllables,
        syllable_error=result.syllable_error,
        matching_error=result.matching_error,
        mean_confidence=round(float(np.mean(named)), 4) if named else None,
        unknown_share=round(1 - len(named) / len(syllables), 4) if syllables else None,
    )
    return DecoderChoice(best, decoding, validation, result)


def with_decoding(model: Model, decoding: Decoding) -> Model:
    return replace(model, manifest=replace_fields(model.manifest, decoding=decoding))


def alter(held_out: list[Clip], labels: list[str], rng: np.random.Generator) -> list[Clip]:
    """Clean validation song has too few errors to choose by, and rewards a grammar that forces old orders."""
    composer, clips = Composer(ClipBank(held_out, [], labels), rng), []
    names = dict(enumerate(labels)) | {UNLABELLED: UNKNOWN}
    for number in range(ALTERED_SCENES):
        if number % 2:
            scene = composer.shuffled(SCENE_SAMPLES, foreign_share=0)
        else:
            scene = composer.anywhere(SCENE_SAMPLES)
        composer.room.colour(scene.audio)
        # Nobody could name a syllable that the scene's edge cuts.
        segments = [
            Segment(onset / SAMPLE_RATE, offset / SAMPLE_RATE, names[sung] if whole else UNKNOWN)
            for onset, offset, sung in zip(scene.onsets, scene.offsets, scene.classes, strict=True)
            for whole in [onset >= 0 and offset <= SCENE_SAMPLES]
        ]
        clips.append(Clip(scene.audio, segments))
    return clips


def _recognise(models: list[Model], clips: list[Clip]) -> list[list[list[Syllable]]]:
    """For each model and each clip, its syllables."""
    recogniser, boxes = Recogniser(models, "cpu", OFFLINE_STEP_MS // 4, early=False), range(len(models))
    heard: list[list[list[Syllable]]] = [[] for _ in models]
    for clip in clips:
        decided = recogniser.hear(dict.fromkeys(boxes, clip.audio))
        for box in boxes:
            heard[box].append([syllable for own, syllable in decided if own == box] + recogniser.finish(box))
    return heard


def _score(clips: list[Clip], heard: list[list[Syllable]]) -> Score:
    return score(
        (clip.segments, [to_segment(syllable) for syllable in own], clip.seconds)
        for clip, own in zip(clips, heard, strict=True)
    )


def _calibrate(decoding: Decoding, clips: list[Clip], heard: list[list[Syllable]]) -> Decoding:
    """Logistic regression from raw confidence to being right. With few errors it stays near the usual."""
    odds, signs = [], []
    for clip, own in zip(clips, heard, strict=True):
        for syllable in own:
            truth = label_under(syllable, clip.segments)
            if UNKNOWN not in (truth, syllable.label):
                odds.append(log_odds(syllable.confidence))
                signs.append(1 if truth == syllable.label else -1)
    raw, sign = np.array(odds), np.array(signs)

    def loss(line: np.ndarray[tuple[int], np.dtype[np.float64]]) -> float:
        misfit = np.logaddexp(0, -sign * (line[0] * raw + line[1])).sum()
        return float(misfit + np.sum(((line - USUAL_LINE) / USUAL_SPREAD) ** 2) / 2)

    slope, bias = scipy.optimize.minimize(loss, USUAL_LINE).x.round(3).tolist()
    return replace_fields(decoding, confidence_slope=slope, confidence_bias=bias)


def label_under(syllable: Syllable, segments: list[Segment]) -> str | None:
    """The reference label at the syllable's middle."""
    middle_s = (syllable.onset_sample + syllable.offset_sample) / 2 / SAMPLE_RATE
    return next((s.label for s in segments if s.onset_s <= middle_s < s.offset_s), None)
