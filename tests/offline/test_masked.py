"""What a playback masked in saved song stays out of the labels."""

import json
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lab_files import run

from songbox.demo import MODEL_PATH, synth
from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel
from songbox.offline.masked import EDGE_SAMPLES, SavedMasks
from songbox.recordings.masks import Metadata, SavedMask
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, EarlyLabel, Syllable

AUDIO, TRUTH = synth.sing(0, 20, 7)


def saved_song(path, audio, masks, model=""):
    soundfile.write(path, audio, SAMPLE_RATE, "PCM_16")
    path.write_bytes(path.read_bytes() + Metadata("", [SavedMask(*m) for m in masks], model).as_chunk())
    return path


@pytest.mark.slow
def test_label_evaluate_and_rehearse_honour_the_masks_of_saved_song(capsys, tmp_path):
    # Each mask takes a target e and the syllable after it, which the model would name.
    pairs = [
        pair for pair in pairwise(TRUTH) if pair[0].label == "e" and pair[1].onset_s < pair[0].offset_s + 0.1
    ]
    masks = [(round(e.onset_s * SAMPLE_RATE), round(hidden.offset_s * SAMPLE_RATE)) for e, hidden in pairs]
    hidden = [segment for pair in pairs for segment in pair]
    clear = [segment.label for segment in TRUTH if segment not in hidden]
    assert len(masks) > 2
    audio = saved_song(tmp_path / "a.wav", AUDIO, masks)

    assert run(capsys, "label", MODEL_PATH, audio, "--out", tmp_path / "out")[::2] == (0, "")
    labels = [segment.label for segment in read_segments(tmp_path / "out/a.csv")]
    assert labels == ["?" if segment in hidden[1::2] else segment.label for segment in TRUTH]

    [targets] = json.loads(run(capsys, "rehearse", MODEL_PATH, audio, "--pattern", "e", "--json")[1])
    assert targets["unlabelled_triggers"] == len(masks)
    label = pairs[0][1].label
    [covered] = json.loads(
        run(capsys, "rehearse", MODEL_PATH, audio, "--pattern", label, "--refractory-ms", 0, "--json")[1]
    )
    assert covered["renditions"] == covered["hits"] == clear.count(label)

    synth.write_recording(audio, AUDIO, TRUTH)
    saved_song(audio, AUDIO, masks)
    score = json.loads(run(capsys, "evaluate", MODEL_PATH, audio, "--json")[1])
    assert (score["syllables"], score["edits"]) == (len(clear), 0)


@pytest.mark.parametrize(
    ("model", "target_offset", "decided", "target"),
    [
        ("the daemon's", 3600, 3500, (3000, 3600, "e", 0.9)),
        ("another", 3600, 3500, (3000, 3600, "x", 0.8)),
        ("another", 3600, 4500, None),  # It had heard the playback by then.
        ("another", None, 3500, (3000, 3500, "x", 0.8)),
    ],
)
def test_a_target_keeps_its_part_before_the_playback(tmp_path, model, target_offset, decided, target):
    masks = [(3000, 9000, target_offset, "e", 0.9)]
    audio = saved_song(tmp_path / "a.wav", np.zeros(1), masks, "the daemon's")
    before, *_, after = heard = [
        Syllable(*span, "d", 1) for span in [(0, 2500), (2950, 6000), (6500, 8000), (9500, 9900)]
    ]
    results = [FinalSyllable(each, False, None, None, None) for each in heard]
    results.append(MaskedEarlyLabel(EarlyLabel(3050, decided, "x", 0.8, ()), False))
    masked = [target, (target[1], 9000, "?", 0)] if target else [(2950, 9000, "?", 0)]
    assert list(SavedMasks(audio).with_targets(iter(results), model)) == [before, *masked, after]


spans = st.lists(st.integers(1, 1500), max_size=24).map(
    lambda steps: list(zip(np.cumsum(steps).tolist()[::2], np.cumsum(steps).tolist()[1::2], strict=False))
)


@settings(max_examples=150)
@given(spans, spans)
@example([(1, 4)], [(1, 2), (3, 5)])  # One mask is only a few samples before the next one's target.
@pytest.mark.slow
def test_masked_rows_are_in_order_and_name_nothing_under_a_mask(tmp_path_factory, syllables, masks):
    targets = [(start, (start + end) // 2) for start, end in masks]
    noted = [(*mask, middle, "e", 1) for mask, (_, middle) in zip(masks, targets, strict=True)]
    audio = saved_song(tmp_path_factory.getbasetemp() / "masked.wav", np.zeros(1), noted)
    results = (FinalSyllable(Syllable(*span, "a", 1), False, None, None, None) for span in syllables)
    rows = list(SavedMasks(audio).with_targets(results, ""))
    edges = [edge for row in rows for edge in row[:2]]
    assert edges == sorted(edges) and all(row.onset_sample < row.offset_sample for row in rows)
    known = [row[:2] for row in rows if row.label == "a"]
    unknown = {sample for row in rows if row.label != "a" for sample in range(*row[:2])}
    assert all(unknown.issuperset(range(*mask)) for mask in masks)
    assert [row[:2] for row in rows if row.label == "e"] == [span for span in targets if span[0] < span[1]]
    for onset, offset in syllables:
        overlap = sum(max(0, min(offset, end) - max(onset, start)) for start, end in masks)
        assert overlap or (onset, offset) in known
        assert overlap <= 2 * EDGE_SAMPLES or unknown.issuperset(
            range(onset + EDGE_SAMPLES, offset - EDGE_SAMPLES)
        )
