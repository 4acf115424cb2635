"""Song is saved as audio, whatever the model makes of it."""

from datetime import date, datetime

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from rig import Rig, box, room, saved_song, songbox, whistles

from songbox.demo import synth
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments
from songbox.song import Syllable
from songbox.store.song import recorder as recorder_module
from songbox.store.song.recorder import SongRecorder, label_rows

RATE = 32_000


def place_in(whole, path):
    """Where a recording lies in the audio, of which it must be an exact copy."""
    part = read_audio(path)
    start = whole.tobytes().index(part[:64].tobytes()) // 4
    assert np.array_equal((whole + 0)[start : start + len(part)], part)
    return start / RATE, (start + len(part)) / RATE


class HeldRecording:
    def __init__(self, start):
        self.start, self.pieces, self.has_bout, self.is_finished = start, [], False, False
        self.add = self.pieces.append

    def finish(self, labels):
        self.is_finished = True


def spans(edges):
    edges = [300 * edge for edge in sorted(edges)]
    return list(zip(edges[::2], edges[1::2], strict=False))


def recordings(state_dir):
    return sorted(state_dir.glob("song/*/*/*.wav"))


@pytest.mark.slow
def test_song_is_saved_with_or_without_labels_and_can_be_trained_on(tmp_path):
    song, segments = synth.sing(0, 2.4, seed=5)
    sounds = {
        "known": room(10, (3, song), (6, whistles(1))),
        "strange": room(10, (3, whistles(2))),
        "new": room(10, (3, song)),
        "calls": room(10, (3, whistles(0.15)), (6, whistles(0.15))),
    }
    for name in sounds:
        sounds[name] += 0.0  # no negative zeros, which a file cannot hold
        soundfile.write(tmp_path / f"{name}.wav", sounds[name], RATE)
    boxes = {name: box(name, bird=name, file=f"{name}.wav") for name in sounds}
    soundfile.write(tmp_path / "known.wav", np.column_stack([sounds["strange"], sounds["known"]]), RATE)
    boxes["known"] |= {"channel": 2, "extra_channels": [1]}
    boxes["new"] |= {"model": None, "bird": "../n/ew"}
    with Rig(tmp_path, list(boxes.values())) as rig:
        assert rig.wait() == 0, rig.log

    new, known, strange = saved_song(tmp_path)
    (bout,) = rig.select("bout")
    folder = tmp_path / "state/song"
    assert known.parent == folder / "known" / str(date.fromtimestamp(bout["onset_time"]))
    assert new.parent.parent == folder / "%2E%2E%2Fn%2Few"
    assert (soundfile.info(known).subtype, soundfile.info(known).channels) == ("PCM_16", 2)
    assert "model-labelled" in known.name and "unlabelled" in new.name and "unlabelled" in strange.name
    assert list(folder.rglob("*.csv")) == [known.with_suffix(".csv")]
    first_s, last_s = 3 + segments[0].onset_s, 3 + segments[-1].offset_s
    for name, path, span in [("new", new, (first_s, last_s)), ("strange", strange, (3, 4.95))]:
        assert place_in(sounds[name], path) == pytest.approx((span[0] - 2.03, span[1] + 2.03), abs=0.03)

    start_s, end_s = place_in(sounds["known"], known)
    assert start_s <= bout["onset_sample"] / RATE - 2 and end_s >= 8.95
    assert np.array_equal(
        read_audio(known, 2), sounds["strange"][round(start_s * RATE) : round(end_s * RATE)]
    )
    named_start = datetime.strptime("_".join(known.name.split("_")[1:3]), "%Y-%m-%dT%H%M%S_%f%z").timestamp()
    rows = read_segments(known)
    assert named_start + rows[0].onset_s == pytest.approx(bout["onset_time"], abs=0.003)
    assert [row.label for row in rows[: len(segments)]] == [segment.label for segment in segments]
    for whistle_s in np.arange(6.075, 7, 0.2) - start_s:  # or training would learn it as silence
        assert any(row.onset_s < whistle_s < row.offset_s for row in rows)
    trained = songbox("train", folder / "known", "--out", tmp_path / "again.songbox", "--steps", 100)
    assert trained.returncode == 0, trained.stderr


@given(
    st.lists(st.tuples(st.floats(0.4, 6), st.floats(0.5, 9)), min_size=1, max_size=5), st.integers(300, 8000)
)
@pytest.mark.slow
def test_all_song_and_its_margins_are_saved_exactly_once(bouts, block):
    songs, now_s = [], 1.0
    for pause_s, length_s in bouts:
        songs.append((now_s + pause_s, whistles(length_s)))
        now_s += pause_s + length_s
    audio, recordings = room(now_s + 8, *songs), []
    recorder = SongRecorder(
        lambda start, _: recordings.append(HeldRecording(start)) or recordings[-1], stagger=block
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder_module, "LONG_RECORDING", 4 * RATE)
        patch.setattr(recorder_module, "LONGEST_RECORDING", 7 * RATE)
        for start in range(0, len(audio), block):
            if recorder.add(audio[start : start + block]):
                recorder.advance(recorder.end)
    copies = np.zeros(len(audio), int)
    for recording in recordings:
        pcm = np.concatenate([np.zeros(0), *recording.pieces])
        assert recording.is_finished and np.array_equal(pcm / 32768, audio[recording.start :][: len(pcm)])
        copies[recording.start :][: len(pcm)] += 1
    assert copies.max() == 1 and not copies[-5 * RATE :].any()
    for start_s, song in songs:
        assert copies[max(0, round((start_s - 2) * RATE)) : round((start_s + 1.9) * RATE) + len(song)].all()


@given(st.sets(st.integers(0, 200)), st.sets(st.integers(0, 200)))
def test_labels_never_overlap_and_leave_no_sound_out(syllable_edges, sound_edges):
    syllables, sounds = [Syllable(*span, "a", 1.0) for span in spans(syllable_edges)], spans(sound_edges)
    labelled = np.zeros(50_000, int)
    for row in label_rows(syllables, sounds, 1000, 51_000):
        assert 0 <= row.onset_sample < row.offset_sample <= 50_000
        assert row.label == "?" or Syllable(row[0] + 1000, row[1] + 1000, "a", 1.0) in syllables
        labelled[row.onset_sample : row.offset_sample] += 1
    assert labelled.max() <= 1
    assert all(labelled[on - 1000 : off - 1000].any() for on, off in sounds if on >= 1000 and off <= 51_000)
