"""A box can save every sound or all of its audio, and other inputs beside its microphone."""

from contextlib import closing

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import room, saved_song, wait_for, whistles

from songbox.config import Box
from songbox.recordings.audio import read_audio
from songbox.recordings.masks import StreamPosition, read_metadata
from songbox.song import Syllable
from songbox.store.song import recorder as recorder_module
from songbox.store.song.index import SongFileIndex
from songbox.store.song.recorder import SongRecorder
from songbox.store.song.writer import SongWriter

RATE, START = 32_000, 1.7e9
BOX = Box("box1", "bird")
CALLS_S = (3, 24)
AUDIO = room(28, *((at, whistles(0.06)) for at in CALLS_S), (10, whistles(7)))


def other_input(channel, start, stop):
    """Each sample tells its channel and its place."""
    return (np.arange(start, stop) * channel % 30_011).astype(np.int16)


def play(open_recording, reloads, block=512, audio=AUDIO):
    """`reloads` has the mode and the extra channels, by the number of the block from which they hold."""
    recorder = SongRecorder(open_recording, stagger=block)
    for number, start in enumerate(range(0, len(audio), block)):
        if number in reloads:
            recorder.configure(*reloads[number])
        piece = audio[start : start + block]
        extra = {each: other_input(each, start, start + len(piece)) / np.float32(32768) for each in (2, 3, 5)}
        recorder.add_extra(extra)
        if recorder.add(piece):
            recorder.advance(recorder.end)
    return recorder


class HeldRecording:
    def __init__(self, start):
        self.start, self.pieces, self.has_bout, self.is_finished = start, [], False, False
        self.add = self.pieces.append

    def finish(self, labels):
        self.is_finished, self.labels = True, labels

    @property
    def end(self):
        return self.start + sum(map(len, self.pieces))


def held(reloads, block=512):
    recordings = []
    recorder = play(
        lambda start, _: recordings.append(HeldRecording(start)) or recordings[-1], reloads, block
    )
    recorder.restart(recorder.end)
    return [each for each in recordings if each.pieces]


def to_disk(writer):
    def open_recording(start, onset):
        position = StreamPosition("run", start, START + start / RATE)
        return writer.open_recording(BOX, "", position.time, START + onset / RATE, position)

    return open_recording


def test_calls_are_saved_only_when_asked_for():
    song, sounds = (
        np.array([(each.start, each.end) for each in held({0: (mode, ())})]) / RATE
        for mode in ("song", "sounds")
    )
    assert song == pytest.approx(np.array([(8, 19)]), abs=0.1)
    assert sounds == pytest.approx(np.array([(1, 5.06), (8, 19), (22, 26.06)]), abs=0.1)


def test_a_sound_that_only_the_model_hears_is_saved_among_the_sounds():
    recordings = []
    recorder = SongRecorder(lambda start, _: recordings.append(HeldRecording(start)) or recordings[-1], 0)
    recorder.configure("sounds", ())
    for second, piece in enumerate(np.split(room(9), 9)):
        recorder.add(piece)
        if second == 3:
            recorder.label(Syllable(3 * RATE, 3 * RATE + 2000, "a", 0.9))
        recorder.advance(recorder.end)
    ((start, end),) = [(each.start, each.end) for each in recordings]
    assert start <= RATE and end >= 5 * RATE


def test_continuous_files_end_in_a_silence_or_at_their_longest(monkeypatch):
    monkeypatch.setattr(recorder_module, "CONTINUOUS_RECORDING", 3 * RATE)
    monkeypatch.setattr(recorder_module, "LONGEST_RECORDING", 6 * RATE)
    recordings = held({0: ("continuous", ())})
    assert [each.start for each in recordings] + [len(AUDIO)] == [0] + [each.end for each in recordings]
    for each in recordings[:-1]:
        end_s, length_s = each.end / RATE, (each.end - each.start) / RATE
        is_clear = all(abs(end_s - at) > 0.5 for at in CALLS_S) and not 9.5 < end_s < 17.4
        assert (3 if is_clear else 6) <= length_s < 6 + recorder_module.EXCERPT / RATE  # which is held back
    assert len(recordings) > 5


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.dictionaries(
        st.integers(0, 220),
        st.tuples(st.sampled_from(["song", "sounds", "continuous"]), st.sampled_from([(), (2,), (5, 3)])),
        min_size=1,
        max_size=8,
    )
)
def test_whatever_is_reloaded_each_sample_is_saved_once_as_the_config_of_its_time_says(reloads):
    block, copies = 4000, np.zeros(len(AUDIO), int)
    configs = [("song", ())]
    for number in range(len(AUDIO) // block):
        configs.append(reloads.get(number, configs[-1]))
    del configs[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder_module, "CONTINUOUS_RECORDING", 3 * RATE)
        patch.setattr(recorder_module, "LONGEST_RECORDING", 5 * RATE)
        recordings = held(reloads, block)
    for each in recordings:
        start, end, channels = each.start, each.end, each.extra_channels
        expected = [AUDIO[start:end] * 32768, *(other_input(channel, start, end) for channel in channels)]
        assert np.array_equal(np.concatenate(each.pieces).reshape(end - start, -1).T, expected)
        assert {own for _, own in configs[start // block : (end - 1) // block + 1]} == {channels}
        assert each.is_finished
        copies[start:end] += 1
    modes = np.repeat([mode for mode, _ in configs], block)
    assert copies.max() == 1 and copies[modes == "continuous"].all() and copies[8 * RATE : 18 * RATE].all()
    for at in CALLS_S:
        assert modes[at * RATE] == "song" or copies[at * RATE : at * RATE + 2000].all()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_file_with_extra_channels_has_the_microphone_first_and_keeps_its_place(tmp_path, is_killed):
    (state := tmp_path / "state").mkdir()
    with closing(SongWriter(state, None)) as writer:
        recorder = play(to_disk(writer), {0: ("continuous", (5, 2))}, audio=AUDIO[: 5 * RATE])
        wait_for(lambda: not writer.waiting_samples)
        (growing,) = SongFileIndex(state, "box1", "bird").before(START + 1)
        assert np.array_equal(growing.read(START + 3, START + 3.5), AUDIO[3 * RATE :][: RATE // 2])
        if not is_killed:
            recorder.restart(recorder.end)
    if is_killed:
        with growing.path.open("ab") as file:
            file.write(b"\1\2\3\4")  # a part of a frame
        SongWriter(state, None).close()
    (path,) = saved_song(tmp_path)
    frames, metadata = soundfile.read(path, dtype="int16")[0], read_metadata(path)
    assert len(frames) >= (3.9 if is_killed else 5) * RATE
    assert np.array_equal(read_audio(path), AUDIO[: len(frames)])
    assert np.array_equal(frames[:, 1:].T, [other_input(channel, 0, len(frames)) for channel in (5, 2)])
    assert (metadata.save, metadata.extra_channels) == ("continuous", (5, 2))
    assert metadata.start == StreamPosition("run", 0, START)
    assert not list(state.glob("unfinished/*/*"))
    SongWriter(state, keep_days=1).close()
    assert not saved_song(tmp_path)


def test_a_killed_file_whose_notes_are_lost_keeps_its_channels(tmp_path):
    (state := tmp_path / "state").mkdir()
    with closing(SongWriter(state, None)) as writer:
        play(to_disk(writer), {0: ("continuous", (2,))}, audio=AUDIO[: 3 * RATE])
    next(state.glob("unfinished/*/*.masks")).write_bytes(b"")
    SongWriter(state, None).close()
    frames = soundfile.read(*saved_song(tmp_path), dtype="int16")[0]
    assert len(frames) > RATE and np.array_equal(frames[:, 1], other_input(2, 0, len(frames)))


def test_a_file_of_a_few_samples_is_not_replaced_by_the_next(tmp_path):
    (state := tmp_path / "state").mkdir()
    with closing(SongWriter(state, None)) as writer:
        reloads = {0: ("continuous", ()), 1: ("continuous", (2,))}
        play(to_disk(writer), reloads, block=10, audio=AUDIO[:1000]).restart(1000)
    assert [soundfile.info(path).frames for path in saved_song(tmp_path)] == [10, 990]
