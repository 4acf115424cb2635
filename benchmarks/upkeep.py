"""What a model gains from a hundred corrections of its saved song, picked by `review` or at random.

The reference labels stand in for the person, who names each sound or marks it as noise.
"""

import shutil
import statistics
import time
from contextlib import closing
from itertools import pairwise

import numpy as np
import soxr
from accuracy import SEEDS, first_seconds, models_without_class
from common import SONG, label, load, syllable_error, trained

from songbox.config import Box
from songbox.model import load_model
from songbox.offline import TRAINING_STEPS
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.corrections import read_corrections
from songbox.recordings.folders import audio_under
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox.store.song.recorder import SongRecorder
from songbox.store.song.writer import SongWriter
from songbox.web.review.edits import Relabel
from songbox.web.review.excerpts import REVIEWED, open_picked, write_excerpts
from songbox.web.review.picking import latest_song, read_candidates
from songbox.web.review.session import ReviewSession
from songbox.web.review.syllables import NOISE
from songbox_training.retraining.retrain import retrain

COUNT = 100
RISE = 0.12
NEW_CLASSES = {"bird0": "7", "gy6or6": "e"}
RARE_SHARE = 0.01
TAIL_SAMPLES = 96


def upkeep(work):
    figures = {}
    for bird, new_class in NEW_CLASSES.items():
        splits = [load(SONG / bird / split) for split in ("train-6more", "test")]
        models = models_without_class(work, bird, new_class)
        figures[f"{bird}, a rare new class"] = over_seeds(
            work, models, *(thinned(s, new_class) for s in splits)
        )
        first = first_seconds(bird, 30, work)
        models = [load_model(trained(work, f"{bird}-30s-{n}", first, "--seed", n).path) for n in SEEDS]
        figures[f"{bird}, drifted"] = over_seeds(work, models, *(drifted(split, RISE) for split in splits))
    return figures


def over_seeds(work, models, saved, test):
    rows = [measure(work / "upkeep", model, saved, test, n) for n, model in zip(SEEDS, models, strict=True)]
    errors = {key: [row[key] for row in rows] for key in rows[0]}
    return {key: {"mean": round(statistics.mean(own), 5), "seeds": own} for key, own in errors.items()}


def measure(state_dir, model, saved, test, seed):
    """The syllable error on `test`, before and after each way of choosing the syllables to correct."""
    (folder, truths), errors = save_song(state_dir, model, saved), {"before": syllable_error(model, test)}
    for name in ("picked", "random"):
        shutil.rmtree(folder / REVIEWED, ignore_errors=True)
        song = open_picked(folder, COUNT, _raise) if name == "picked" else at_random(folder, seed)
        correct(folder, song, truths)
        excerpts = read_corrections([song], BadInputHandler())
        new = retrain(model, [], excerpts, TRAINING_STEPS, seed, "cpu", compare=False).model
        errors[name] = syllable_error(new, test)
    return errors


def drifted(recordings, rise):
    """The pitch and the tempo are higher by the share `rise`."""
    return [
        (
            soxr.resample(audio, SAMPLE_RATE * (1 + rise), SAMPLE_RATE),
            [Segment(s.onset_s / (1 + rise), s.offset_s / (1 + rise), s.label) for s in truth],
        )
        for audio, truth in recordings
    ]


def thinned(recordings, name):
    """Cut renditions of this class out of the song, at random, until it is rare."""
    rng, labels = np.random.default_rng(0), [s.label for _, truth in recordings for s in truth]
    is_kept = iter(rng.permutation(labels.count(name)) < RARE_SHARE * len(labels))
    result = []
    for audio, truth in recordings:
        # Each syllable takes the gap before it along.
        edges = [0, *(round(s.offset_s * SAMPLE_RATE) + TAIL_SAMPLES for s in truth)]
        parts, kept, cut_s = [], [], 0.0
        for segment, (start, end) in zip(truth, pairwise(edges), strict=True):
            if segment.label == name and not next(is_kept):
                cut_s += (end - start) / SAMPLE_RATE
            else:
                parts.append(audio[start:end])
                kept.append(Segment(segment.onset_s - cut_s, segment.offset_s - cut_s, segment.label))
        result.append((np.concatenate([*parts, audio[edges[-1] :]]), kept))
    return result


def save_song(state_dir, model, recordings):
    """Save the recordings as the daemon does. Return the bird's folder, and each file's reference labels."""
    shutil.rmtree(state_dir, ignore_errors=True)
    state_dir.mkdir(parents=True)
    starts = [time.time() + 600 * number for number in range(len(recordings))]
    with closing(SongWriter(state_dir, None)) as writer:
        for start, (audio, _), found in zip(starts, recordings, label(model, recordings), strict=True):

            def open_recording(*samples, start=start):
                times = (start + sample / SAMPLE_RATE for sample in samples)
                return writer.open_recording(Box("box", "bird"), model.hash, *times)

            recorder = SongRecorder(open_recording, 0)
            for syllable in found:
                recorder.label(syllable)
            recorder.keep_bout(0, len(audio))
            recorder.add(audio)
            recorder.restart(0)
    folder = state_dir / "song" / "bird"
    return folder, {
        path.name: truth for path, (_, truth) in zip(audio_under(folder), recordings, strict=True)
    }


def at_random(folder, seed):
    rng, (model, recordings) = np.random.default_rng(seed), latest_song(folder)
    candidates = read_candidates(recordings, {}, _raise, rng)
    return write_excerpts(folder, model, [candidates[n] for n in rng.permutation(len(candidates))[:COUNT]])


def correct(folder, song, truths):
    """Give each picked syllable the reference's label, through the edits that the page sends."""
    session = ReviewSession(folder, pick=COUNT)
    for syllable in session.unchecked_picks():
        excerpt = song.note.excerpts[session.recordings[syllable.recording].name]
        onset_s, offset_s = (excerpt.start_s + time_s for time_s in syllable.span)
        shared_s, truth = max(
            (min(s.offset_s, offset_s) - max(s.onset_s, onset_s), s) for s in truths[excerpt.source]
        )
        answer = truth.label if shared_s > 0 else NOISE
        if 0 < shared_s < (truth.offset_s - truth.onset_s) / 2:  # It is only a part of a syllable.
            answer = UNKNOWN
        with session.lock:
            session.edit(Relabel([syllable.id], answer))
    session.close()


def _raise(error):
    raise error
