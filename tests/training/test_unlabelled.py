"""The labels that unlabelled song gets, which need no network."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
import soundfile

from songbox.demo import synth
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.masks import Metadata, SavedMask
from songbox.recordings.segments import read_reference
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.data.clip_bank import ClipBank
from songbox_training.data.clips import FOREIGN, Clip, ClipSet, hold_out
from songbox_training.unlabelled import infer

pytestmark = pytest.mark.slow

sing = cache(synth.sing)


def clip_set(audio, segments):
    sequence = [segment.label for segment in segments]
    return ClipSet(sorted(set(sequence) - {UNKNOWN}), [sequence], [Clip(audio, segments)], [], 14_400)


def added(folder, labelled, recordings):
    """The clips that these recordings add."""
    paths = [folder / f"{number}.wav" for number in range(len(recordings))]
    for path, (audio, _) in zip(paths, recordings, strict=True):
        if not path.exists():
            soundfile.write(path, audio, SAMPLE_RATE, "FLOAT")
    clips = infer.add_unlabelled(clip_set(*labelled), paths, None, 0)
    assert clips.examples == clip_set(*labelled).examples
    return clips.song[1:]


def paired(clips, recordings):
    """Yield each of the clips' segments, on its recording's clock, with the true segment at its middle."""
    for clip in clips:
        head = clip.audio[:64].tobytes()
        [(start, truth)] = [
            (at // 4, t) for audio, t in recordings if (at := audio.tobytes().find(head)) >= 0
        ]
        for onset_s, offset_s, label in clip.segments:
            found = Segment(onset_s + start / SAMPLE_RATE, offset_s + start / SAMPLE_RATE, label)
            middle_s = (found.onset_s + found.offset_s) / 2
            yield next((s for s in truth if s.onset_s < middle_s < s.offset_s), Segment(0, 0, "")), found


def label_pairs(clips, recordings):
    return Counter((truth.label, found.label) for truth, found in paired(clips, recordings))


def songs(bird, count=3):
    return [sing(bird, 12, seed) for seed in range(1, count + 1)]


def test_one_real_recording_labels_the_others(shared, tmp_path):
    found = find_labelled([shared / "song/bird0/train-2min"])
    first, *others = [(read_audio(each.audio), read_reference(each)) for each in found[2:12]]
    pairs = label_pairs(added(tmp_path, first, others), others)
    right = sum(count for (truth, label), count in pairs.items() if truth == label)
    assert right > 0.9 * sum(len(truth) for _, truth in others)
    assert sum(count for (truth, label), count in pairs.items() if label not in (truth, UNKNOWN)) <= 2


def test_the_edges_lie_where_the_labelled_song_has_them(tmp_path):
    def trimmed(audio, truth):
        return audio, [segment._replace(onset_s=segment.onset_s + 0.008) for segment in truth]

    labelled, *others = (trimmed(*song) for song in songs(0))
    pairs = list(paired(added(tmp_path, labelled, others), others))
    assert np.median([abs(truth.onset_s - found.onset_s) for truth, found in pairs]) < 0.002


def test_other_birds_reversed_song_and_noise_add_nothing(tmp_path, caplog):
    noise = np.random.default_rng(0).normal(0, 0.01, 5 * SAMPLE_RATE).astype(np.float32)
    others = [*songs(1, 2), (sing(0, 12, 1)[0][::-1], []), (noise, []), (0 * noise, [])]
    assert not added(tmp_path, sing(0, 12, 0), others)
    assert "no bout in them is like the labelled song" in caplog.text

    own = songs(0, 2)
    pairs = label_pairs(added(tmp_path, sing(0, 12, 0), others + own), own)
    known = {segment.label for segment in sing(0, 12, 0)[1]}
    assert {pair for pair in pairs if pair[1] not in (UNKNOWN, FOREIGN)} == {(name, name) for name in known}


def test_a_class_without_labels_is_learnt_as_unknown_and_nothing_added_is_held_out(tmp_path):
    hidden, (audio, truth) = synth.labels(0)[3], sing(0, 12, 0)
    labelled = audio, [s._replace(label=UNKNOWN) if s.label == hidden else s for s in truth]
    clips = added(tmp_path, labelled, songs(0))
    pairs = label_pairs(clips, songs(0))
    assert {label for truth, label in pairs if truth == hidden} - {UNKNOWN} == {FOREIGN}
    bank = ClipBank(clips, [], clip_set(*labelled).labels)
    assert np.count_nonzero(bank.classes == bank.unknown_class) >= pairs[hidden, FOREIGN]
    assert not hold_out(clips, np.random.default_rng(0))


def test_syllables_under_a_playback_are_not_learnt(tmp_path):
    target, (audio, truth) = synth.labels(0)[3], sing(0, 12, 1)
    masks = [SavedMask(*(round(t * SAMPLE_RATE) for t in s[:2])) for s in truth if s.label == target]
    soundfile.write(path := tmp_path / "0.wav", audio, SAMPLE_RATE, "PCM_16")
    recordings = [(read_audio(path), truth)]
    path.write_bytes(path.read_bytes() + Metadata("red12", masks).as_chunk())
    pairs = label_pairs(added(tmp_path, sing(0, 12, 0), recordings), recordings)
    assert {label for truth, label in pairs if truth == target} == {UNKNOWN}


def test_a_recording_that_was_deleted_meanwhile_is_passed_over(tmp_path, caplog):
    clips = clip_set(*sing(0, 12, 0))
    assert infer.add_unlabelled(clips, [tmp_path / "gone.wav"], None, 0) == clips
    assert "gone.wav: No such file" in caplog.text


def test_only_so_much_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(infer, "MAX_READ_S", 10)
    assert 0 < sum(clip.seconds for clip in added(tmp_path, sing(0, 12, 0), songs(0))) < 15
