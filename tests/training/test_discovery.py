"""The draft labels, which need no network."""

from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import scipy.signal
import soundfile
from sklearn.metrics import v_measure_score
from threadpoolctl import threadpool_limits

from songbox.demo import synth
from songbox.offline.score import score
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.masks import Metadata, SavedMask
from songbox.recordings.segments import read_reference
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.discovery import clusters, draft, sample
from songbox_training.discovery.segments import Piece
from songbox_training.discovery.trills import are_in_trill

pytestmark = pytest.mark.slow


def drafted(recordings):
    pieces = [Piece(audio, 14_400) for audio, _ in recordings]
    with threadpool_limits(1):
        return [segments for _, segments in draft.draft_labels(pieces)]


def pairs(recordings, drafts=None):
    """Counts of (true, drafted) labels. None stands for no segment."""
    result = score(
        (truth, segments, len(audio) / SAMPLE_RATE)
        for (audio, truth), segments in zip(recordings, drafts or drafted(recordings), strict=True)
    )
    return Counter({(pair.reference, pair.predicted): pair.count for pair in result.confusions})


def assert_one_type_each(found, bird):
    labelled = {pair: count for pair, count in found.items() if pair[1] != UNKNOWN}
    assert sorted(truth or "" for truth, _ in labelled) == sorted(synth.labels(bird))
    assert len({name for _, name in labelled} - {None}) == len(labelled)
    assert sum(labelled.values()) > 0.95 * found.total()


sing = cache(synth.sing)


def songs(bird, count=5):
    return [sing(bird, 12, seed) for seed in range(count)]


def real(shared, bird, split="train-2min"):
    labelled = find_labelled([shared / "song" / bird / split])
    return [(read_audio(recording.audio), read_reference(recording)) for recording in labelled]


def with_more(recordings, sound, label):
    """Each recording goes on with twelve of `sound`."""
    rng, longer = np.random.default_rng(0), []
    for audio, truth in recordings:
        parts, more = [audio], []
        for _ in range(12):
            wave, gap_s = sound(rng)
            onset_s = sum(map(len, parts)) / SAMPLE_RATE
            more += [Segment(onset_s, onset_s + len(wave) / SAMPLE_RATE, label)] if label else []
            wave = np.pad(wave, (0, round(gap_s * SAMPLE_RATE)))
            parts.append(wave + rng.normal(0, synth.BACKGROUND_RMS, len(wave)))
        longer.append((np.concatenate(parts, dtype=np.float32), truth + more))
    return longer


def flap(rng):
    length = rng.integers(1000, 2500)
    noise = scipy.signal.lfilter([1], [1, -rng.uniform(0.3, 0.9)], rng.normal(0, 0.1, length))
    return noise * np.exp(-3 * np.arange(length) / length), rng.uniform(0.03, 0.08)


def call(rng):
    phase = 2 * np.pi * rng.normal(2300, 20) * np.arange(5000) / SAMPLE_RATE
    return 0.1 * (np.sin(phase) + np.sin(2 * phase) / 2) * scipy.signal.windows.tukey(5000, 0.1), 0.6


@pytest.mark.parametrize("bird", [0, 1, 2])
def test_each_class_becomes_one_type_and_is_named_in_song_order(bird):
    found = pairs(songs(bird))
    assert_one_type_each(found, bird)
    assert all(found[truth, name] for truth, name in zip(synth.labels(bird)[:4], "abcd", strict=True))


ROOMS = {
    "faint": lambda audio: audio * 1e-3,
    "clipped": lambda audio: np.clip(8 * audio, -1, 1),
    "humming": lambda audio: audio + 0.3 * np.sin(2 * np.pi * 50 * np.arange(len(audio)) / SAMPLE_RATE),
    "padded": lambda audio: np.pad(audio, (0, len(audio))),
    "gated": lambda audio: audio * (np.convolve(audio**2, np.ones(64) / 64, "same") > 3e-5),
}


@pytest.mark.parametrize("room", ROOMS)
def test_the_recording_chain_does_not_matter(room):
    assert_one_type_each(pairs([(ROOMS[room](a).astype(np.float32), truth) for a, truth in songs(0)]), 0)


def test_echoes_join_few_syllables(shared):
    echo = np.random.default_rng(0).normal(size=4000) * np.exp(-np.arange(4000) / 370)
    echo *= 0.4 / np.linalg.norm(echo)
    echo[0] = 1
    dry = real(shared, "gy6or6")
    found = pairs([(scipy.signal.fftconvolve(audio, echo).astype(np.float32), truth) for audio, truth in dry])
    # The closest pair, 7% of the song, does run together. A threshold alone loses 24%.
    assert sum(count for pair, count in found.items() if None in pair) < 0.1 * found.total()


def test_wing_flaps_get_no_segment():
    recordings = with_more(songs(1), flap, None)
    drafts = drafted(recordings)
    assert_one_type_each(pairs(recordings, drafts), 1)
    assert max(segments[-1].offset_s for segments in drafts) < 12


def test_calls_are_kept_apart_from_the_types():
    found = pairs(with_more(songs(1), call, "lone"))
    assert found.pop(("lone", draft.CALL)) == 60
    assert_one_type_each(found, 1)


def test_two_syllables_that_sometimes_run_together_are_not_a_type():
    first, second = synth.labels(0)[3:5]
    recordings = songs(0, 8)
    for number, (audio, truth) in enumerate(recordings):
        # Shortens the gaps between the two: to nothing in three recordings, and to 8 ms in the others.
        kept, gap = np.ones(len(audio), bool), 0 if number < 3 else 256
        for one, other in pairwise(truth):
            if (one.label, other.label) == (first, second):
                kept[round(one.offset_s * SAMPLE_RATE) + gap : round(other.onset_s * SAMPLE_RATE)] = False
        recordings[number] = audio[kept], []
    labels = Counter(segment.label for segments in drafted(recordings) for segment in segments)
    assert len(labels.keys() - {UNKNOWN}) == len(synth.labels(0))
    assert labels[UNKNOWN] >= clusters.MIN_SIZE


def test_too_few_examples_of_many_types_get_a_warning(shared, caplog):
    drafted(songs(1, 3))
    assert not caplog.text
    drafted([(read_audio(shared / "formats" / "moove" / "bout_1.wav"), [])])
    assert "fits no type" in caplog.text


def test_noise_alone_is_no_song():
    quiet = np.random.default_rng(0).normal(0, synth.BACKGROUND_RMS, SAMPLE_RATE).astype(np.float32)
    with pytest.raises(draft.NoSongError, match=r"0 syllables .* \d\d calls or noises"):
        drafted(with_more([(quiet, [])] * 6, flap, None))


def test_the_sample_is_bounded_and_finds_the_song_in_a_long_silence(tmp_path, monkeypatch):
    audio = np.random.default_rng(0).normal(0, synth.BACKGROUND_RMS, 150 * SAMPLE_RATE)
    audio[105 * SAMPLE_RATE : 120 * SAMPLE_RATE] = song = synth.sing(0, 15, 0)[0]
    soundfile.write(path := tmp_path / "night.wav", audio, SAMPLE_RATE, "FLOAT")
    monkeypatch.setattr(sample, "MAX_SECONDS", 40)
    pieces = sample.draw_sample([path], None, np.random.default_rng(0))
    assert len(pieces) == 2
    assert np.array_equal(pieces[0].audio, song)


def test_with_enough_song_the_sample_takes_only_calls_and_noises(tmp_path, monkeypatch):
    synth.write_recordings(tmp_path, 0, 100, 0)
    [(calls, _)] = with_more([(np.zeros(0, np.float32), [])], call, None)
    soundfile.write(tmp_path / "calls.wav", calls, SAMPLE_RATE)
    monkeypatch.setattr(sample, "ENOUGH_SYLLABLES", 100)
    *song, last = sample.draw_sample(sorted(tmp_path.glob("*.wav")), None, np.random.default_rng(0))
    assert 2 <= len(song) <= 3
    assert len(last.audio) == len(calls)


def test_a_canarys_trills_are_cut_into_syllables_of_one_type(shared):
    found = pairs(real(shared, "canary-llb3", "train"))
    # These are clicks, an unbroken trill, a fast one, and one that drifts.
    for truth in ("11", "19", "18", "3"):
        names = Counter({name: count for (other, name), count in found.items() if other == truth})
        [(name, count)] = names.most_common(1)
        assert name not in (None, UNKNOWN)
        assert count > 0.85 * names.total()


def test_syllables_under_a_playback_are_no_type():
    target, pieces = synth.labels(1)[1], []
    for audio, truth in songs(1):
        masks = np.array([segment[:2] for segment in truth if segment.label == target]) * SAMPLE_RATE
        pieces.append(Piece(audio, 14_400, masks.astype(np.int64)))
    with threadpool_limits(1):
        found = pairs(songs(1), [segments for _, segments in draft.draft_labels(pieces)])
    assert {name for truth, name in found if truth == target} == {UNKNOWN}


def test_a_tutors_song_under_a_mask_does_not_fill_the_sample(tmp_path):
    audio = synth.sing(0, 3, 0)[0]
    for name, masks in (("own", []), ("tutor", [SavedMask(0, len(audio), 0, is_presentation=True)])):
        soundfile.write(path := tmp_path / f"{name}.wav", audio, SAMPLE_RATE, "PCM_16")
        path.write_bytes(path.read_bytes() + Metadata(name, masks).as_chunk())
    pieces = sample.pieces_in_random_order(
        sorted(tmp_path.iterdir()), None, 14_400, np.random.default_rng(0), print
    )
    assert {len(each.piece.masks): each.syllables > 0 for each in pieces} == {0: True, 1: False}


def test_a_click_between_repeated_syllables_is_no_trill():
    onsets = np.r_[np.arange(10), 9.8, np.arange(10, 20)] * 3000
    spans = np.column_stack([onsets, onsets + np.where(np.arange(21) == 10, 200, 2000)]).astype(np.int64)
    assert np.flatnonzero(~are_in_trill(spans)).tolist() == [10]


@pytest.mark.parametrize("bird", ["bird0", "gy6or6"])
def test_real_song_gets_the_types_that_people_gave_it(shared, bird):
    found = pairs(real(shared, bird))
    labelled = [(truth or "", name or "") for truth, name in found.elements() if name != UNKNOWN]
    truths, names = zip(*labelled, strict=True)
    assert len(set(names) - {""}) == len(set(truths) - {""})
    assert v_measure_score(truths, names) > 0.98
    assert len(labelled) > 0.95 * found.total()
