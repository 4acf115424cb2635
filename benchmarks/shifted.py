"""Whether a syllable keeps its label when its pitch has moved, as in a learning experiment."""

from collections import defaultdict

import numpy as np
import soxr
from accuracy import LARGE_BIRDS, SEEDS, default_model
from common import SONG, load

from songbox.feedback.masking import is_same_syllable
from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel
from songbox.offline.label import process_blocks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable

SHIFTS = (-0.15, -0.08, 0.08, 0.15)
SHIFTED_SHARE = 1 / 3
MARGIN_SAMPLES = 64
MIN_SYLLABLES = 20


def shift_some(audio, segments, shift, dice):
    """Play a third of the syllables faster or slower. Returns the audio, and where those syllables are."""
    parts, shifted, read, written = [], [], 0, 0
    for onset_s, offset_s, label in segments:
        start = round(onset_s * SAMPLE_RATE) - MARGIN_SAMPLES
        end = round(offset_s * SAMPLE_RATE) + MARGIN_SAMPLES
        if dice.random() < SHIFTED_SHARE and label != UNKNOWN and start >= read:
            sound = soxr.resample(audio[start:end], SAMPLE_RATE * (1 + shift), SAMPLE_RATE)
            parts += [audio[read:start], sound]
            onset = written + start - read
            read, written = end, onset + len(sound)
            shifted.append(Syllable(onset, written, label, 1))
    return np.concatenate([*parts, audio[read:]]), shifted


def kept_labels(model, recordings, shift):
    """For each class, whether each shifted syllable has the right early label and the right final one."""
    kept, dice = defaultdict(list), np.random.default_rng(0)
    recogniser = Recogniser([model], "cpu", OFFLINE_STEP_MS)
    for recording in recordings:
        audio, shifted = shift_some(*recording, shift, dice)
        results = list(process_blocks(recogniser, [audio]))
        early_labels = [each.early for each in results if isinstance(each, MaskedEarlyLabel)]
        finals = [each.syllable for each in results if isinstance(each, FinalSyllable)]
        for truth in shifted:
            middle = (truth.onset_sample + truth.offset_sample) // 2
            early = {each.label for each in early_labels if is_same_syllable(each, truth)}
            final = {each.label for each in finals if each.onset_sample <= middle < each.offset_sample}
            kept[truth.label].append((truth.label in early, truth.label in final))
    return kept


def shifted(work):
    """The shares with the right early and the right final label, over all seeds."""
    figures = {}
    for bird in LARGE_BIRDS:
        recordings = load(SONG / bird / "test")
        for shift in SHIFTS:
            kept = defaultdict(list)
            for seed in SEEDS:
                for name, own in kept_labels(default_model(work, bird, seed), recordings, shift).items():
                    kept[name] += own
            by_class = [np.mean(own, axis=0) for own in kept.values() if len(own) >= MIN_SYLLABLES]
            figures[f"{bird}, {shift:+.0%}"] = {
                "all": np.mean([row for own in kept.values() for row in own], axis=0).round(3).tolist(),
                "worst class": np.min(by_class, axis=0).round(2).tolist(),
            }
    return figures
